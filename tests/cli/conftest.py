from dataclasses import dataclass
from pathlib import Path

import pytest
from PIL import Image

from fpfilters.cli import main
from fpfilters.synthetic import degrade, make_print


@dataclass
class CommandResult:
    exit_code: int
    stdout: str
    stderr: str


@pytest.fixture
def run_cli(capsys, monkeypatch, tmp_path):
    """Return a function that runs a command line in this process, in an empty directory."""
    monkeypatch.chdir(tmp_path)

    def run_cli(line, *extra_arguments):
        with pytest.raises(SystemExit) as exit_info:
            main([*line.split(), *map(str, extra_arguments)])
        return CommandResult(exit_info.value.code, *capsys.readouterr())

    return run_cli


@pytest.fixture(scope="session")
def prints():
    return [degrade(make_print((240, 200), seed=seed), "scarred", seed=seed) for seed in range(3)]


@pytest.fixture
def save_image(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)

    def save_image(name, image, **options):
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(image).save(name, **options)
        return Path(name)

    return save_image


def read_directory(directory):
    """Map the relative path of every file below `directory`, hidden ones included, to its content."""
    files = (path for path in Path(directory).rglob("*") if path.is_file())
    return {path.relative_to(directory).as_posix(): path.read_bytes() for path in files}
