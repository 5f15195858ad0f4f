from dataclasses import replace

import numpy as np
import pytest

import fpfilters
from fpfilters.evaluation import nbis
from fpfilters.evaluation.minutiae import compute_angular_distance
from tests.fixtures import generate_print

NO_POINTS = np.empty((0, 2), np.float32)
# An ending that points down, and a bifurcation that points to the upper right.
EXAMPLE = fpfilters.Minutiae(
    np.float32([[10.2, 299.6, np.pi / 2, 1, 0.9], [258, 3, 1.75 * np.pi, 2, 0.3]]),
    NO_POINTS,
    NO_POINTS,
    500,
    (400, 320),
)


def test_columns_rows_and_subsets():
    columns = EXAMPLE.x, EXAMPLE.y, EXAMPLE.direction, EXAMPLE.type, EXAMPLE.confidence
    np.testing.assert_array_equal(np.asarray(EXAMPLE), np.column_stack(columns))
    assert [x for x, *_ in EXAMPLE] == EXAMPLE[:, 0].tolist() == EXAMPLE.x.tolist()
    assert EXAMPLE[EXAMPLE.type == 2].x.tolist() == [258]


def test_iso_record_has_known_bytes():
    header = "464d5200 20323000 0000002a 0000 0140 0190 00c5 00c5 01 00"
    expected = header + "07 00 3c 02  400a 012c c0 5a  8102 0003 20 1e  0000"
    assert EXAMPLE.to_iso_19794_2(finger_position=7) == bytes.fromhex(expected)


def test_ansi_record_has_known_bytes():
    expected = "464d5200 20323000 0026 01030000 0000 0140 0190 00c5 00c5 01 00  00 00 5a 01  400a 012c 87 5a  0000"
    assert EXAMPLE[:1].to_ansi_378() == bytes.fromhex(expected)


def test_xyt_is_in_nist_representation_at_500_dpi():
    assert EXAMPLE.to_xyt() == "10 100 90 90\n258 397 225 30\n"
    rows = EXAMPLE.rows * [2, 2, 1, 1, 1] + [0.5, 0.5, 0, 0, 0]
    assert replace(EXAMPLE, rows=rows, dpi=1000, image_shape=(800, 640)).to_xyt() == EXAMPLE.to_xyt()


def test_empty_template_is_valid():
    empty = EXAMPLE[:0]
    assert (len(empty.to_iso_19794_2()), len(empty.to_ansi_378()), empty.to_xyt()) == (30, 32, "")


def test_record_keeps_255_most_confident_minutiae():
    rows = np.column_stack([np.arange(300), np.zeros((300, 2)), np.ones(300), np.linspace(0, 1, 300)])
    minutiae = replace(EXAMPLE, rows=rows)
    assert minutiae.to_iso_19794_2() == minutiae[45:].to_iso_19794_2()
    assert minutiae.to_xyt().count("\n") == 300


def test_unrepresentable_values_raise():
    with pytest.raises(ValueError, match="permits 16384 per side"):
        replace(EXAMPLE, image_shape=(100, 16385)).to_iso_19794_2()
    for finger_position in 11, 1.5:
        with pytest.raises(ValueError, match="finger_position"):
            EXAMPLE.to_ansi_378(finger_position=finger_position)


def load_with_nbis(record):
    """nbis-py 0.1 expects a header of 26 bytes, where the standard has 28. Its minutia fields are standard."""
    shortened = record[:8] + (len(record) - 2).to_bytes(4) + record[12:22] + record[24:]
    return nbis._get_extractor(False).load_iso_19794_2_2005(shortened)


def test_iso_record_matches_mindtct_template():
    pytest.importorskip("nbis")
    image = generate_print(0).image
    loaded, reference = (
        load_with_nbis(fpfilters.extract_minutiae(image).to_iso_19794_2()),
        nbis.extract_nbis_template(image),
    )
    assert loaded.compare(reference) > 100 > 20 > loaded.compare(nbis.extract_nbis_template(generate_print(1).image))

    actual, expected = (
        np.array([(point.x(), point.y(), np.radians(point.angle()), point.kind().value) for point in template.get()])
        for template in (loaded, reference)
    )
    distances = np.linalg.norm(actual[:, None, :2] - expected[:, :2], axis=-1)
    is_paired = distances.min(axis=1) < 5
    actual, expected = actual[is_paired], expected[distances.argmin(axis=1)[is_paired]]
    assert is_paired.mean() > 0.6
    assert np.abs(np.mean(actual[:, :2] - expected[:, :2], axis=0)).max() < 1.5
    assert np.median(compute_angular_distance(actual[:, 2], expected[:, 2])) < np.radians(10)
    assert np.mean(actual[:, 3] == expected[:, 3]) > 0.8
