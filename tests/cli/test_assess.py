import csv
import dataclasses
import io
import json
import math
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import fpfilters
from fpfilters.io import imwrite
from fpfilters.visualization import render_assessment
from tests.cli.conftest import read_directory
from tests.fixtures import generate_print

BLANK = np.full((90, 70), 255, np.uint8)


@pytest.fixture
def assessments(save_image, prints):
    save_image("in/a.png", prints[0])
    save_image("in/b.tif", prints[1], save_all=True, append_images=[Image.fromarray(BLANK)])
    return fpfilters.assess([prints[0], prints[1], BLANK])


def test_table_matches_library(run_cli, assessments):
    result = run_cli("assess in -j 1")
    header, first, _, blank = result.stdout.splitlines()
    assert header.split() == ["Score", "Label", "Usable", "File"]
    assert first.split()[0] == f"{assessments[0].score:.0f}" and assessments[0].label in first
    assert blank.split()[:3] == ["0", "-", "no"] and blank.endswith(f"in/b.tif (page 2): {assessments[2].reason}")
    assert (result.exit_code, result.stderr) == (
        0,
        f"Assessed 3 prints, {sum(not assessment.usable for assessment in assessments)} unusable.\n",
    )


def test_json_from_worker_processes_matches_library(run_cli, assessments):
    rows = json.loads(run_cli("assess in --format json").stdout)
    assert [(row["file"], row["page"]) for row in rows] == [("in/a.png", 1), ("in/b.tif", 1), ("in/b.tif", 2)]
    for row, assessment in zip(rows, assessments, strict=True):
        for field in "label", "score", "usable", "reason", "memberships":
            assert row[field] == getattr(assessment, field)
        assert row["features"] == {name: None if math.isnan(x) else x for name, x in assessment.features.items()}


def test_csv_matches_library(run_cli, assessments):
    rows = list(csv.DictReader(io.StringIO(run_cli("assess in --format csv -j 1").stdout)))
    for row, assessment in zip(rows, assessments, strict=True):
        assert (row["label"], float(row["score"])) == (assessment.label or "", assessment.score)
        np.testing.assert_equal(float(row["moisture"]), assessment.features["moisture"])
        assert float(row["membership_normal_dry"]) == assessment.memberships["normal dry"]


def test_json_stays_valid_when_every_file_fails(run_cli):
    result = run_cli("assess absent.png --format json -j 1")
    assert (result.exit_code, json.loads(result.stdout)) == (1, [])


@pytest.mark.parametrize("name", ["=1+1.png", "+1.png", "-1.png", "@SUM(1).png", " =1.png", "0012", "1e5", "1-2"])
def test_csv_file_names_are_not_formulas_or_numbers(run_cli, save_image, name):
    save_image(name, BLANK, format="PNG")
    (row,) = csv.DictReader(io.StringIO(run_cli("assess --format csv -j 1 --", name).stdout))
    assert row["file"] == f"./{name}" and Path(row["file"]).exists()


@pytest.mark.parametrize("report_format", ["table", "csv", "json"])
def test_control_characters_in_names_are_escaped(run_cli, save_image, report_format):
    save_image("in/\x1b]0;x\x07\udcff\u202e.png", BLANK)
    result = run_cli(f"assess in -j 1 --format {report_format}")
    assert result.exit_code == 0 and result.stdout.replace("\n", "").isprintable()


def test_figure_is_written_for_each_page(run_cli, assessments):
    for _ in range(2):
        assert run_cli("assess in --pictures in/seen -j 1").exit_code == 0
    assert read_directory("in/seen").keys() == {f"{name}.assessment.png" for name in ("a", "b-page1", "b-page2")}


def test_figure_panels_align_with_mask_orientation_and_moisture():
    mask = np.zeros((400, 400), bool)
    mask[:, :200] = True
    figure = render_assessment(
        np.full((400, 400), 255, np.uint8),
        caption="",
        mask=mask,
        orientation=np.zeros((400, 400)),
        moisture=np.array([[40.0], [-40.0]]),
        memberships={"dry": 1.0},
    ).astype(int)
    redness = figure[40:440, :, 0] - figure[40:440, :, 2]
    masked, orientation, moisture = (redness[:, 12 + 412 * panel :][:, :400] for panel in (1, 2, 3))
    assert np.array_equal(masked > 30, ~mask)
    assert (orientation[:, :190] > 60).mean(axis=1).max() > 0.7 > 3 * (orientation > 60).mean(axis=0).max()
    assert not orientation[:, 210:].any()
    assert moisture[100, 100] < -100 < 100 < moisture[300, 100]


def test_demo_imports_no_optional_dependency(run_cli):
    assert run_cli("demo").exit_code == 0
    command = [sys.executable, "-X", "importtime", "-m", "fpfilters", "demo"]
    imported = set(subprocess.run(command, capture_output=True, text=True, check=True).stderr.split())
    assert "PIL" in imported and not imported & {"matplotlib", "nbis", "torch", "distributed", "cupy"}
    montage = fpfilters.imread("fpfilters-demo.png")
    panels = [montage[40:440, 12 + 332 * panel :][:, :320] for panel in range(4)]
    assert np.array_equal(panels[1::2], fpfilters.enhance(panels[::2]))
    assert min(panel.std() for panel in panels[1::2]) > 50


def test_demo_keeps_foreign_file(run_cli, save_image):
    original = save_image("mine.png", BLANK).read_bytes()
    assert run_cli("demo -o mine.png").exit_code == 2 and Path("mine.png").read_bytes() == original


def test_undefined_features_are_null_in_json_and_nan_in_csv(run_cli, save_image, monkeypatch):
    assessment = dataclasses.replace(fpfilters.assess(BLANK), features={"mean": math.nan, "contrast": 2.5})
    monkeypatch.setattr(fpfilters.Analysis, "assessment", assessment)
    save_image("a.png", BLANK)
    (row,) = json.loads(run_cli("assess a.png --format json -j 1").stdout, parse_constant=pytest.fail)
    assert row["features"] == {"mean": None, "contrast": 2.5}
    (row,) = csv.DictReader(io.StringIO(run_cli("assess a.png --format csv -j 1").stdout))
    assert (row["mean"], row["contrast"]) == ("nan", "2.5")


def test_finger_position_is_reported(run_cli, prints):
    imwrite("a.iso", prints[0], dpi=569, finger_position=7)
    (row,) = json.loads(run_cli("assess a.iso --format json -j 1").stdout)
    assert (row["finger_position"], row["dpi"]) == (7, 569)


def test_slap_has_a_row_and_a_figure_for_each_finger(run_cli, save_image):
    slap = np.hstack([generate_print(seed).image for seed in range(2)])
    save_image("slap.png", slap)
    fingers = fpfilters.split_fingers(slap)
    result = run_cli("assess slap.png --format csv --min-score 100 --pictures seen -j 1")
    rows = list(csv.DictReader(io.StringIO(result.stdout)))
    assert result.stderr == "Assessed 2 prints, 2 unusable.\n"
    for number, (row, finger) in enumerate(zip(rows, fingers, strict=True), 1):
        expected = fpfilters.assess(finger.image, min_score=100)
        assert (int(row["finger"]), float(row["score"])) == (number, expected.score)
        assert tuple(map(int, row["bounding_box"].split())) == finger.bounding_box
        assert (tuple(row["defects"].split()), tuple(row["advice"].split("; "))) == (expected.defects, expected.advice)
    assert read_directory("seen").keys() == {"slap.finger1.assessment.png", "slap.finger2.assessment.png"}
    assert run_cli("assess slap.png -j 1").stdout.endswith("slap.png (finger 2)\n")


def test_invalid_min_score_is_usage_error(run_cli, save_image):
    result = run_cli("assess --min-score 101", save_image("a.png", BLANK))
    assert (result.exit_code, "--min-score is 101" in result.stderr) == (2, True)
