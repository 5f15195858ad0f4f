from pathlib import Path

import numpy as np
import pytest

import fpfilters
from fpfilters.io import encode_image
from tests.cli.conftest import read_directory
from tests.fixtures import generate_print


@pytest.mark.parametrize(
    ("file_format", "name", "encode"),
    [
        ("iso", "a.fmr", fpfilters.Minutiae.to_iso_19794_2),
        ("ansi", "a.ansi", fpfilters.Minutiae.to_ansi_378),
        ("xyt", "a.xyt", lambda minutiae: minutiae.to_xyt().encode()),
    ],
)
def test_template_equals_library_result_and_rerun_skips_it(run_cli, save_image, prints, file_format, name, encode):
    save_image("scans/left/a.png", prints[0], dpi=(500, 500))
    command = f"extract scans -o out -j 1 --format {file_format}"
    assert "Extracted 1 template" in run_cli(command).stderr
    assert Path("out/left", name).read_bytes() == encode(fpfilters.extract_minutiae(prints[0], dpi=500))
    files = read_directory("out")
    assert "1 already done" in run_cli(command).stderr
    assert read_directory("out") == files


def test_changed_input_or_option_replaces_template_and_sidecar(run_cli, save_image, prints):
    save_image("a.png", prints[0])
    run_cli("extract a.png -o out -j 1")
    save_image("a.png", prints[1])
    for options, min_confidence in ("", {}), ("--min-confidence 0.8", {"min_confidence": 0.8}):
        assert "1 replaced an earlier result" in run_cli(f"extract a.png -o out -j 1 {options}").stderr
        assert (
            Path("out/a.fmr").read_bytes() == fpfilters.extract_minutiae(prints[1], **min_confidence).to_iso_19794_2()
        )
        assert len(read_directory("out")) == 2


def test_edited_template_and_template_of_another_input_are_protected(run_cli, save_image, prints):
    save_image("first/a.png", prints[0])
    save_image("second/a.png", prints[1])
    run_cli("extract first -o out -j 1 --format xyt")
    original = Path("out/a.xyt").read_text()
    result = run_cli("extract second -o out -j 1 --format xyt")
    assert (result.exit_code, "another input" in result.stderr) == (1, True)

    Path("out/a.xyt").write_text(edited := original + "1 2 3 4\n")
    assert run_cli("extract first -o out -j 1 --format xyt").exit_code == 1
    assert Path("out/a.xyt").read_text() == edited
    assert run_cli("extract first -o out -j 1 --format xyt --overwrite").exit_code == 0
    assert Path("out/a.xyt").read_text() == original


def test_blank_corrupt_and_deleted_inputs_are_reported(run_cli, save_image, prints):
    save_image("scans/blank.png", np.full((100, 100), 255, np.uint8))
    deleted = save_image("scans/deleted.png", prints[0])
    Path("scans/corrupt.png").write_bytes(b"not an image")
    run_cli("extract scans -o out -j 1")
    deleted.unlink()
    result = run_cli("extract scans -o out -j 1")
    assert result.exit_code == 1
    assert result.stderr.endswith("1 already done, 1 without minutiae, 1 stale, 1 failed.\n")


def test_finger_position_is_copied_and_truncation_is_reported(run_cli, prints):
    Path("a.iso").write_bytes(encode_image(np.tile(prints[0], (4, 4)), ".iso", dpi=500, finger_position=7))
    assert "1 truncated" in run_cli("extract a.iso -o out -j 1 --no-split").stderr
    record = Path("out/a.fmr").read_bytes()
    assert (record[24], record[27]) == (7, 255)


def test_invalid_min_confidence_is_usage_error(run_cli, save_image, prints):
    result = run_cli("extract -o out --min-confidence 2", save_image("a.png", prints[0]))
    assert (result.exit_code, "--min-confidence is 2" in result.stderr, Path("out").exists()) == (2, True, False)


def test_slap_has_a_template_for_each_finger(run_cli):
    thumbs, command = [generate_print(seed).image for seed in range(2)], "extract scans -o out -j 1"
    Path("scans").mkdir()
    Path("scans/a.iso").write_bytes(encode_image(np.hstack(thumbs), ".iso", dpi=500, finger_position=15))
    assert "Extracted 2 templates" in run_cli(command).stderr
    for number, position, finger in zip((1, 2), (6, 1), fpfilters.split_fingers(np.hstack(thumbs)), strict=True):
        expected = fpfilters.extract_minutiae(finger.image).to_iso_19794_2(finger_position=position)
        assert Path(f"out/a.finger{number}.fmr").read_bytes() == expected
    files = read_directory("out")
    Path("out/a.finger2.fmr").unlink()
    assert run_cli(command).stderr.endswith("1 already done.\n") and read_directory("out") == files
    assert "stale" not in run_cli("enhance scans -o out -j 1").stderr

    Path("scans/a.iso").write_bytes(encode_image(thumbs[0], ".iso", dpi=500))
    for _ in range(2):
        assert run_cli(command).stderr.endswith("2 stale.\n") and Path("out/a.fmr").exists()


def test_input_named_like_a_finger_of_another_input_keeps_its_suffix(run_cli, save_image, prints):
    save_image("scans/a.png", prints[0])
    save_image("scans/a.finger1.png", prints[1])
    assert run_cli("extract scans -o out -j 1").exit_code == 0
    assert {path.name for path in Path("out").glob("*.fmr")} == {"a.fmr", "a.finger1.png.fmr"}
