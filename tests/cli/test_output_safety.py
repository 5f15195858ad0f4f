"""No output is lost, read as an input, left stale without a warning, or exposed."""

import errno
import os
import shutil
import stat
import sys
import tempfile
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import fpfilters
from fpfilters.atomic_write import write_atomically
from fpfilters.io import encode_image, imread
from tests.cli.conftest import read_directory

ENHANCE = "enhance in -o out -j 1"
requires_posix = pytest.mark.skipif(sys.platform == "win32", reason="uses POSIX permissions")


def write_version_0_6_output(name, pixels):
    """Version 0.6 stored only the output hash."""
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    software = "fpfilters 0123456789abcdef0123456789abcdef"
    Path(name).write_bytes(encode_image(pixels, Path(name).suffix, dpi=500, software=software))


def find_stale_names(result):
    return sorted(line.split()[1] for line in result.stderr.splitlines() if " is stale: " in line)


def get_mode(path):
    return stat.S_IMODE(Path(path).stat().st_mode)


@pytest.fixture
def default_umask():
    previous_umask = os.umask(0o022)
    yield
    os.umask(previous_umask)


@pytest.mark.parametrize(
    "command",
    [*(f"enhance {{}} -o out --format {name}" for name in ("png", "tiff", "iso")), "assess {} --pictures out"],
)
def test_output_of_another_input_is_replaced_only_with_overwrite(run_cli, save_image, prints, command):
    save_image("alice/thumb.tif", prints[0])
    save_image("Alice2/thumb.tif", prints[1])
    run_cli(command.format("alice -j 1"))
    first_outputs = read_directory("out")
    result = run_cli(command.format("Alice2 -j 1"))
    assert result.exit_code == 1 and "computed from another input" in result.stderr and "--overwrite" in result.stderr
    assert read_directory("out") == first_outputs
    assert run_cli(command.format("Alice2 -j 1 --overwrite")).exit_code == 0 and read_directory("out") != first_outputs


def test_same_input_is_recognized_by_path_or_by_content(run_cli, save_image, prints):
    save_image("in/a.tif", prints[0])
    run_cli(ENHANCE)
    save_image("in/a.tif", prints[1])
    Path("link").symlink_to("in")
    assert "1 replaced" in run_cli("enhance -o out -j 1", Path("link/a.tif").absolute()).stderr
    shutil.move("in", "moved")
    assert run_cli("enhance moved -o out -j 1").stderr.endswith("1 already done.\n")
    assert run_cli("enhance moved -o out -j 1 --qap").stderr.endswith("1 replaced an earlier result.\n")


@pytest.mark.parametrize("options", [{}, {"method": "stft"}, {"output_dpi": 1000, "dpi": 500}])
def test_version_0_6_output_is_replaced_only_by_the_same_print(run_cli, save_image, prints, options):
    for name in "ab":
        write_version_0_6_output(f"out/{name}.png", fpfilters.enhance(prints[0], **options))
    original = Path("out/b.png").read_bytes()
    save_image("in/a.tif", prints[0])
    save_image("in/b.tif", prints[1])
    result = run_cli(ENHANCE)
    assert "1 replaced" in result.stderr and "out/b.png, which was computed from another input" in result.stderr
    assert Path("out/b.png").read_bytes() == original


def test_outputs_in_subdirectories_are_not_inputs(run_cli, save_image, prints):
    for name, image in zip(["a.png", "b.png", "sub/c.png"], prints, strict=True):
        save_image(f"in/{name}", image)
    write_version_0_6_output("in/sub/old/a.png", prints[0])
    for name in "png", "tiff", "iso":
        assert "Enhanced 3 prints" in run_cli(f"enhance in -o in/{name} --format {name} -j 1").stderr
    for _ in range(2):
        stderr = run_cli("assess in --pictures in/figures -j 1").stderr
        assert "Assessed 3 prints" in stderr and stderr.endswith("10 skipped.\n") and "in/tiff/sub/c.tif" in stderr
    for inputs, count in {"in": 3, "in/png": 3, "in/png/sub": 1, "in in/iso": 6, "in in/png/a.png": 4}.items():
        assert f"Assessed {count} print" in run_cli(f"assess {inputs} -j 1").stderr, inputs


def test_directory_of_output_directories_is_read(run_cli, save_image, prints):
    save_image("in/a.png", prints[0])
    for output in "all/first", "all/second", "all/first/nested":
        run_cli(f"enhance in -o {output} -j 1")
    write_version_0_6_output("old/a.png", prints[0])
    write_version_0_6_output("old/sub/b.png", prints[1])
    assert "Assessed 2 prints" in run_cli("assess all -j 1").stderr
    assert "Assessed 2 prints" in run_cli("assess old -j 1").stderr


def test_outputs_are_stale_when_a_name_collision_starts_or_ends(run_cli, save_image, prints):
    save_image("in/1.png", prints[0])
    run_cli(ENHANCE)
    save_image("in/1.tif", prints[1])
    result = run_cli(ENHANCE)
    assert result.exit_code == 0 and find_stale_names(result) == ["out/1.png"] and result.stderr.endswith("1 stale.\n")
    Path("in/1.tif").unlink()
    assert find_stale_names(run_cli(ENHANCE)) == ["out/1.png.png", "out/1.tif.png"]
    assert len(read_directory("out")) == 3


def test_outputs_are_stale_when_an_input_is_corrupted_or_loses_pages(run_cli, save_image, prints):
    save_image("in/sub/a.png", prints[0])
    pages = [Image.fromarray(image) for image in prints]
    save_image("in/card.tif", prints[0], save_all=True, append_images=pages[1:])
    run_cli(ENHANCE)
    Path("in/sub/a.png").write_text("corrupt")
    save_image("in/card.tif", prints[0], save_all=True, append_images=pages[1:2])
    assert find_stale_names(run_cli(ENHANCE)) == ["out/card-page3.png", "out/sub/a.png"]


def test_output_of_a_deleted_input_is_stale_if_its_directory_is_named(run_cli, save_image, prints):
    for name in "ab":
        save_image(f"in/{name}.png", prints[0])
    run_cli(ENHANCE)
    Path("in/b.png").unlink()
    assert find_stale_names(run_cli(ENHANCE)) == ["out/b.png"]
    assert not find_stale_names(run_cli("enhance in/a.png -o out -j 1"))


def test_version_0_6_output_is_stale_by_its_name(run_cli, save_image, prints):
    for name in "1.png", "1.tif":
        save_image(f"in/{name}", prints[0])
    for name in "1.png", "2.png":
        write_version_0_6_output(f"out/{name}", prints[0])
    assert find_stale_names(run_cli(ENHANCE)) == ["out/1.png"]


def test_outputs_of_other_inputs_and_formats_are_not_stale(run_cli, save_image, prints):
    for name in "in/a.png", "in/b.png", "other/c.png", "out/foreign.png":
        save_image(name, prints[0])
    for arguments in "in", "other", "in --format tiff", "in/a.png", "in":
        assert "warning" not in run_cli(f"enhance {arguments} -o out -j 1").stderr


def test_summary_counts_and_names_skipped_files_and_blank_outputs(run_cli, save_image, prints):
    save_image("in/a.png", prints[0])
    save_image("in/empty.png", np.full((100, 100), 200, np.uint8))
    save_image("in/scan.gif", prints[1])
    Path("in/template.iso").write_bytes(b"FMR\x00 20\x00")
    Path("in/.DS_Store").write_text("hidden")
    for _ in range(2):  # The rerun reports the same, although it computes nothing.
        result = run_cli(ENHANCE)
        assert result.exit_code == 0 and result.stderr.endswith("1 all white, 2 skipped.\n")
        assert all(name in result.stderr for name in ("out/empty.png is all white", "in/scan.gif", "in/template.iso"))


def test_many_skipped_files_do_not_hide_another_type(run_cli, save_image, prints):
    save_image("in/a.png", prints[0])
    for name in [*(f"{index:02}.txt" for index in range(30)), "z.dat"]:
        Path("in", name).touch()
    stderr = run_cli("assess in -j 1").stderr
    assert "in/19.txt and 10 more" in stderr and "in/z.dat" in stderr and stderr.endswith("31 skipped.\n")


@requires_posix
@pytest.mark.parametrize("command", [ENHANCE, "assess in --pictures out -j 1"])
@pytest.mark.parametrize(("input_mode", "expected"), [(0o600, 0o600), (0o640, 0o640), (0o400, 0o400), (0o777, 0o644)])
def test_output_is_no_more_accessible_than_its_input(
    run_cli, save_image, prints, default_umask, command, input_mode, expected
):
    save_image("in/sub/a.png", prints[0]).chmod(input_mode)
    Path("in").chmod(0o750)
    Path("in/sub").chmod(0o700)
    assert run_cli(command).exit_code == 0
    (output,) = Path("out/sub").iterdir()
    assert (get_mode(output), get_mode("out/sub"), get_mode("out")) == (expected, 0o700, 0o750)


@requires_posix
def test_replacement_is_never_more_accessible_than_the_replaced_file(tmp_path, default_umask, monkeypatch):
    path, write_bytes, modes_at_write = tmp_path / "a", Path.write_bytes, []
    path.touch(0o600)
    monkeypatch.setattr(
        Path, "write_bytes", lambda *args: modes_at_write.append(get_mode(args[0])) or write_bytes(*args)
    )
    write_atomically(path, b"new")
    assert (modes_at_write, get_mode(path), path.read_bytes()) == ([0o600], 0o600, b"new")


@requires_posix
def test_another_group_does_not_gain_access(tmp_path, default_umask):
    input_path = tmp_path / "input"
    input_path.touch(0o640)
    group_id = input_path.stat().st_gid
    try:
        os.chown(input_path, -1, next((other for other in os.getgroups() if other != group_id), group_id + 1))
    except OSError:
        pytest.skip("the user has no second group")
    write_atomically(tmp_path / "output", b"", input_path=input_path)
    assert get_mode(tmp_path / "output") == 0o600


@pytest.mark.parametrize("command", ["enhance in -o", "assess in --pictures", "fit in -o", "evaluate in -o", "demo -o"])
@pytest.mark.parametrize("cause", ["permission", "not-a-directory"])
def test_unwritable_output_fails_before_any_file_is_read(run_cli, save_image, prints, monkeypatch, command, cause):
    if "evaluate" in command:
        pytest.importorskip("matplotlib")
    save_image("in/1_1.png", prints[0]).write_text("reading this file would be reported")
    if cause == "permission":  # Simulated, because permissions do not restrict the superuser.

        def deny_access(**_):
            raise PermissionError(errno.EACCES, "Permission denied")

        monkeypatch.setattr(tempfile, "TemporaryFile", deny_access)
    else:
        Path("out").touch()
    result = run_cli(command, "out/result")
    (message,) = result.stderr.splitlines()
    assert result.exit_code == 2 and message.startswith("error: out") and "cannot write to this directory" in message


@pytest.mark.parametrize("length", [76, 83])
def test_long_file_names(run_cli, save_image, prints, length):
    stems = ["指" * (length - 1) + last for last in "紋纹"]
    save_image(f"in/{stems[0]}.tif", prints[0], save_all=True, append_images=[Image.fromarray(prints[1])])
    save_image(f"in/{stems[1]}.tif", prints[2])
    for command in ENHANCE, "assess in --pictures out -j 1", ENHANCE:
        result = run_cli(command)
        assert result.exit_code == 0 and "warning" not in result.stderr
    assert "3 already done" in result.stderr and len(read_directory("out")) == 6
    assert np.array_equal(imread(f"out/{stems[1]}.png"), fpfilters.enhance(prints[2]))
