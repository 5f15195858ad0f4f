import json
from pathlib import Path

import pytest

import fpfilters
from fpfilters.cli.label_table import read_labels
from fpfilters.quality.model import LABELS
from fpfilters.synthetic import degrade, make_print

FILES = [Path("in/a/1.png"), Path("in/b/1.png"), Path("in/b/é 2.TIF")]


@pytest.fixture(scope="module")
def degraded_prints():
    finger = make_print((200, 180), seed=0)
    return [degrade(finger, condition, seed=seed) for condition in ("dry", "scarred", "wet") for seed in range(5)]


@pytest.fixture
def input_directory(save_image, degraded_prints):
    for index, image in enumerate(degraded_prints):
        save_image(f"in/{index:02}.png", image)


def parse_labels(tmp_path, content):
    (tmp_path / "labels.csv").write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_labels(tmp_path / "labels.csv", FILES, LABELS)


def test_fitted_model_is_used_by_assess_and_enhance(run_cli, input_directory, degraded_prints):
    assert run_cli("fit in -o model.json").exit_code == 0
    model = fpfilters.QualityModel.load("model.json")
    assert model == fpfilters.QualityModel.fit(degraded_prints)
    rows = json.loads(run_cli("assess in --model model.json --format json -j 1").stdout)
    assert [row["memberships"] for row in rows] == [
        v.memberships for v in fpfilters.assess(degraded_prints, model=model)
    ]
    run_cli("enhance in/00.png -o out --qap --model model.json -j 1")
    assert (fpfilters.imread("out/00.png") == fpfilters.enhance(degraded_prints[0], qap=True, model=model)).all()

    run_cli("fit in/02.png", *sorted(Path("in").iterdir())[3:], "-o", "model.json", "--overwrite")
    assert "1 replaced" in run_cli("enhance in/00.png -o out --qap --model model.json -j 1").stderr


def test_labels_are_matched_by_file_name(run_cli, input_directory, degraded_prints):
    labels = [LABELS[4 - index // 3] for index in range(14)]
    Path("labels.csv").write_text("file,label\n" + "".join(f"{n:02}.png,{labels[n]}\n" for n in range(13, -1, -1)))
    summary = run_cli("fit in --labels labels.csv").stderr
    fitted = fpfilters.QualityModel.load("quality-model.json")
    assert f"cross-validated error {fitted.cross_validated_error:.1f}%, 1 file had no label" in summary
    assert (
        fitted
        == fpfilters.QualityModel.fit(degraded_prints[:14], labels=labels)
        != fpfilters.QualityModel.fit(degraded_prints[:14])
    )


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("in/00.png", "at least 10"),
        ("in -o in/00.png --overwrite", "is an input"),
        ("in -o old.json", "--overwrite"),
    ],
)
def test_rejected_command_modifies_no_file(run_cli, input_directory, degraded_prints, arguments, message):
    Path("old.json").write_text("mine")
    result = run_cli(f"fit {arguments}")
    assert result.exit_code == 2 and message in result.stderr and result.stderr.count("\n") == 1
    assert Path("old.json").read_text() == "mine" and (fpfilters.imread("in/00.png") == degraded_prints[0]).all()


@pytest.mark.parametrize(
    "content",
    [
        "file,label\na/1.png,normal dry\né 2.TIF,wet\n",
        "\ufefffile;label\r\na\\1.png;Normal Dry\r\ne\u0301 2.tif;WET\r\n;\r\n",
        "Prints of May\n\nNote\t Label \tFile\nx\tnormal_dry\tin/a/1\n\n\twet\t./b/é 2.TIF\n\t\tb/1.png",
        '"file", "label"\r"a/1.png", "normal\xa0dry "\r"é 2", wet\r',
    ],
)
def test_label_table_dialects_are_equivalent(tmp_path, content):
    assert parse_labels(tmp_path, content) == {FILES[0]: "normal dry", FILES[2]: "wet"}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("a/1.png,dry\n", "header row"),
        ("file,label\n", "no row with a label"),
        ("file,label\n1.png,dry\n", "line 2: the file '1.png' matches both"),
        ("file,label\n\n3.png,dry\n", "line 3: the file '3.png' is not among"),
        ("file,label\na/1.png,damp\n", "line 2: the label is 'damp'"),
        ("file,label\na/1.png,dry\na/1,wet\n", "line 3: 'a/1' is wet here, but dry"),
        ('file,label\nb/1.png,dry\n"a/1.png,dry\né 2,wet\n', "line 4"),
        ("file,label\né 2,dry".encode("cp1252"), "CSV UTF-8"),
    ],
)
def test_invalid_label_table_error_names_cause(tmp_path, content, message):
    with pytest.raises(ValueError, match=message):
        parse_labels(tmp_path, content)


def test_tags_set_the_resolution_and_earlier_outputs_are_skipped(run_cli, save_image, degraded_prints):
    for index, image in enumerate(degraded_prints):
        save_image(f"in/{index:02}.png", image, dpi=(700, 700))
    run_cli("enhance in/00.png -o in/clean -j 1")
    assert run_cli("fit in").stderr.endswith("15 prints, 1 skipped.\n")
    assert fpfilters.QualityModel.load("quality-model.json") == fpfilters.QualityModel.fit(degraded_prints, dpi=700)
