"""The public functions against stored outputs, with tolerances for other CPUs and reordered float32 sums.

After an intended change, run ``python tests/golden/outputs.py regenerate CASE``.
"""

import numpy as np
import pytest

from tests.golden.outputs import CASES, compute_case, find_missing_package, load_expected

MIN_MATCHING_FRACTION = 0.999
FLOAT_TOLERANCE = 2e-3  # Relative to the largest magnitude in the output: half a gray level of an 8-bit range.


def measure_matching_fraction(actual, expected):
    """Return the fraction of elements within tolerance: one gray level for uint8, none for other discrete types."""
    if expected.dtype == np.uint8:
        return np.mean(np.abs(actual.astype(int) - expected) <= 1)
    if expected.dtype.kind == "f":
        tolerance = FLOAT_TOLERANCE * np.abs(expected[np.isfinite(expected)]).max()
        return np.mean(np.isclose(actual, expected, rtol=0, atol=tolerance, equal_nan=True))
    return np.mean(actual == expected)


@pytest.mark.parametrize("case_name", CASES)
def test_output_matches_golden(case_name):
    if package := find_missing_package(case_name):
        pytest.skip(f"needs {package}")
    (actual, actual_descriptions), (expected, expected_descriptions) = compute_case(case_name), load_expected(case_name)
    # New outputs, such as an added feature, do not break a caller. A missing or retyped one does.
    for name, (layout, _) in expected_descriptions.items():
        assert actual_descriptions[name][0] == layout, name
    fractions = {name: measure_matching_fraction(actual[name], expected[name]) for name in expected}
    assert {name: fraction for name, fraction in fractions.items() if fraction < MIN_MATCHING_FRACTION} == {}
