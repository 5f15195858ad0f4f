"""The resolution of a file is --dpi, then a plausible tag, then the estimate from the ridges."""

import json
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import fpfilters
from fpfilters import batching
from fpfilters.batch import plugins
from fpfilters.io import imread
from tests.io.builders import read_pages

ENHANCE = "enhance a.png -o out -j 1"


def resample_print(image, dpi):
    size = [round(side * dpi / 500) for side in image.shape[::-1]]
    return np.array(Image.fromarray(image).resize(size, Image.Resampling.LANCZOS))


@pytest.mark.parametrize("dpi", [300, 569, 800, 1200])
def test_plausible_tag_decides(run_cli, save_image, prints, dpi):
    image = resample_print(prints[0], dpi)
    save_image("a.png", image, dpi=(dpi, dpi))
    assert "warning" not in run_cli(ENHANCE).stderr
    (page,) = read_pages("out/a.png")
    assert page.dpi == dpi and np.array_equal(page.pixels, fpfilters.enhance(image, dpi=dpi))
    (row,) = json.loads(run_cli("assess a.png --format json -j 1").stdout)
    assert (row["dpi"], row["score"]) == (dpi, fpfilters.assess(image, dpi=dpi).score)
    run_cli(f"{ENHANCE} --output-dpi 500")
    (page,) = read_pages("out/a.png")
    assert page.dpi == 500 and np.abs(np.subtract(page.pixels.shape, prints[0].shape)).max() <= 1


@pytest.mark.parametrize(("tag", "arguments"), [(1, ""), (72, ""), (96, ""), (300, "--ignore-dpi-tags")])
def test_placeholder_or_ignored_tag_gives_the_estimate(run_cli, save_image, prints, tag, arguments):
    image = resample_print(prints[0], 1000)
    save_image("a.png", image, dpi=(tag, tag))
    assert "warning" not in run_cli(f"{ENHANCE} {arguments}").stderr
    (page,) = read_pages("out/a.png")
    assert page.dpi == pytest.approx(1000, rel=0.25) and np.array_equal(page.pixels, fpfilters.enhance(image))


def test_dpi_option_overrides_the_tag(run_cli, save_image, prints):
    save_image("a.png", prints[0], dpi=(2400, 2400))
    assert "warning" not in run_cli(f"{ENHANCE} --dpi 512").stderr
    (page,) = read_pages("out/a.png")
    assert page.dpi == 512 and np.array_equal(page.pixels, fpfilters.enhance(prints[0], dpi=512))


@pytest.mark.parametrize("command", [ENHANCE, "assess a.png -j 1"])
def test_tag_that_contradicts_the_ridges_is_reported(run_cli, save_image, prints, command):
    save_image("a.png", prints[0], dpi=(2400, 2400))
    result = run_cli(command)
    assert result.exit_code == 0 and result.stderr.startswith("warning: a.png: ") and "2400 dpi" in result.stderr
    assert "--ignore-dpi-tags" in result.stderr and "1 with a resolution tag that contradicts" in result.stderr


@pytest.mark.parametrize("command", [ENHANCE, "assess a.png -j 1"])
def test_default_resolution_is_reported(run_cli, save_image, command):
    save_image("a.png", np.random.default_rng(0).integers(0, 256, (240, 200), np.uint8))
    stderr = run_cli(command).stderr
    assert "a.png: no resolution tag and no clear ridge period" in stderr and "1 assumed to be 500 dpi" in stderr


def test_tagged_minex_print_is_not_blanked(run_cli, data):
    assert run_cli("enhance -o out -j 1", data / "minex/012-05_a.png").exit_code == 0
    assert read_pages("out/012-05_a.png")[0].dpi == 500 and (imread("out/012-05_a.png") < 128).mean() > 0.02


@pytest.fixture
def estimated_sizes(monkeypatch):
    """The pixel count of each image whose resolution is estimated."""
    sizes, group_by_resolution = [], batching.group_by_resolution

    def record_sizes(periods, pixel_count):
        sizes.extend([pixel_count] * len(periods))
        return group_by_resolution(periods, pixel_count)

    monkeypatch.setattr(batching, "group_by_resolution", record_sizes)
    return sizes


@pytest.mark.parametrize("command", [ENHANCE, f"{ENHANCE} --output-dpi 600", "assess a.png -j 1 --pictures out"])
def test_resolution_is_estimated_once(run_cli, save_image, prints, estimated_sizes, command):
    save_image("a.png", prints[0])
    assert run_cli(command).exit_code == 0 and estimated_sizes == [prints[0].size]


def test_plugin_receives_the_estimate(run_cli, save_image, prints, estimated_sizes, monkeypatch):
    monkeypatch.setattr(plugins, "load_plugin", lambda *_: fpfilters.enhance)
    save_image("a.png", prints[0])
    assert run_cli(f"{ENHANCE} --method network").exit_code == 0 and estimated_sizes == [prints[0].size]


def test_evaluate_estimates_each_untagged_file_once(run_cli, save_image, prints, estimated_sizes):
    pytest.importorskip("matplotlib")
    for name, image in zip(["1_1", "1_2", "2_1"], prints, strict=False):
        save_image(f"in/{name}.png", image)
    assert run_cli("evaluate in -o out --method gabor --matcher fpfilters-mcc --no-nfiq2").exit_code == 0
    assert len(estimated_sizes) == 3 and json.loads(Path("out/results.json").read_text())["dpi"] == 500
