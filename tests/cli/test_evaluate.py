import json
import sys
from functools import partial
from pathlib import Path

import pytest

import fpfilters
from fpfilters import evaluation
from fpfilters.batch import plugins
from fpfilters.synthetic import degrade, make_print
from tests.cli.conftest import read_directory

pytest.importorskip("nbis")
pytest.importorskip("matplotlib")

EVALUATE = "evaluate in -o out --no-nfiq2 --no-identify"


@pytest.fixture(scope="module")
def fingers():
    return [make_print((260, 220), seed=seed, impression=impression) for seed in range(3) for impression in range(2)]


@pytest.fixture
def images(save_image, fingers):
    images = [degrade(finger, "dry", seed=index) for index, finger in enumerate(fingers)]
    for index, image in enumerate(images):
        name = f"left_{index // 2}_{(2, 10)[index % 2]}"
        save_image(f"in/{name}.tif", image)
        save_image(f"truth/{name}.png", fingers[index].image)
    return images


def read_report():
    return json.loads(Path("out/results.json").read_text())


def test_report_matches_library(run_cli, images, fingers):
    result = run_cli("evaluate in -o out --method raw --method gabor+qap --truth truth")
    assert result.exit_code == 0 and "6 prints of 3 fingers in 3 genuine and 12 impostor pairs" in result.stderr
    assert read_directory("out").keys() == {"table.txt", "results.json", "det.png", "cmc.png", "nfiq2.png"}
    assert result.stdout == Path("out/table.txt").read_text()
    assert read_report()["prints"][:2] == ["left_0_2.tif", "left_0_10.tif"]

    enhance = partial(fpfilters.enhance, method="gabor", qap=True)
    expected = evaluation.evaluate(images, "aabbcc", enhancer=enhance, nfiq2=True)
    raw, gabor = read_report()["methods"].values()
    assert (gabor["scores"], gabor["nfiq2"]) == (expected.scores.tolist(), expected.nfiq2.tolist())
    assert gabor["eer_change"] == expected.eer - raw["eer"]
    assert result.stdout.splitlines()[3].split()[:3] == ["gabor+qap", "|", f"{expected.eer:.2f}"]
    psnrs = [evaluation.psnr(image, finger.image) for image, finger in zip(images, fingers, strict=True)]
    assert raw["truth"]["psnr"] == pytest.approx(sum(psnrs) / 6)


def test_user_defined_enhancer_and_matcher(run_cli, images):
    Path("my_functions.py").write_text(
        "def halve(a): return a // 2\ndef sum_maxima(a, b): return int(a.max()) + int(b.max())"
    )
    assert (
        run_cli(f"{EVALUATE} --method my_functions:halve --matcher my_functions:sum_maxima --protocol fvc").exit_code
        == 0
    )
    maxima = [int(image.max()) // 2 for image in images]
    assert read_report()["pairs"] == [[0, 1], [0, 2], [0, 4], [2, 3], [2, 4], [4, 5]]
    assert read_report()["methods"]["my_functions:halve"]["scores"] == [
        maxima[a] + maxima[b] for a, b in read_report()["pairs"]
    ]


@pytest.mark.parametrize(
    ("extra_file", "arguments", "message"),
    [
        ("in/thumb.png", "", "Name the prints FINGER_IMPRESSION"),
        ("in/left_0_2.png", "", "left_0_2.png and left_0_2.tif are one impression"),
        ("in/9_1.png", "--truth truth", "truth has no ground truth for 9_1.png"),
        ("out/det.png", "", "--overwrite"),
        ("other.png", "--method best", "--method is 'best'"),
        ("other.png", "--method absent:f", "cannot be imported"),
        ("other.png", "--matcher best", "--matcher is 'best'"),
    ],
)
def test_invalid_arguments_are_rejected(run_cli, save_image, images, extra_file, arguments, message):
    save_image(extra_file, images[0])
    result = run_cli(f"{EVALUATE} {arguments}")
    assert result.exit_code == 2 and message in result.stderr and result.stderr.count("\n") == 1


@pytest.mark.parametrize("module", ["nbis", "matplotlib"])
def test_missing_extra_is_named(run_cli, images, monkeypatch, module):
    monkeypatch.setitem(sys.modules, module, None)
    (message,) = run_cli(EVALUATE).stderr.splitlines()
    assert module in message and message.endswith("install fpfilters with its evaluation extra.")


def test_model_goes_to_the_plugin_method(run_cli, images, monkeypatch):
    monkeypatch.setattr(plugins, "load_plugin", lambda *_: lambda image, dpi, model: image // int(model.read_text()))
    Path("checkpoint.safetensors").write_text("5")
    Path("maxima.py").write_text("def get_first(a, b): return int(a.max())")
    arguments = "--method gabor --method network --model checkpoint.safetensors --matcher maxima:get_first"
    assert run_cli(f"{EVALUATE} {arguments}").exit_code == 0
    expected = [int(images[first].max()) // 5 for first, _ in read_report()["pairs"]]
    assert read_report()["methods"]["network"]["scores"] == expected


def test_tags_set_the_resolution_and_mixed_ones_are_unified(run_cli, save_image, images):
    for path in Path("in").iterdir():
        save_image(path, fpfilters.imread(path), dpi=(569, 569))
    save_image("in/left_0_2.tif", images[0].repeat(2, axis=0).repeat(2, axis=1), dpi=(1138, 1138))
    Path("heights.py").write_text("def subtract(a, b): return len(a) - len(b)")
    result = run_cli(f"{EVALUATE} --method raw --matcher heights:subtract")
    assert "left_0_2.tif: resampled from 1138 dpi to the 569 dpi" in result.stderr
    assert read_report()["dpi"] == 569 and not any(read_report()["methods"]["raw"]["scores"])


def test_earlier_outputs_and_reports_are_not_evaluated(run_cli, images):
    run_cli("enhance in -o in/clean -j 1")
    for output in "in/first", "in/second":
        result = run_cli(f"{EVALUATE} --method raw -o {output}")
        assert result.exit_code == 0 and "Matched 6 prints of 3 fingers" in result.stderr
