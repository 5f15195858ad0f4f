"""Feature selection, compared with the F and studentized range distributions."""

import numpy as np
import pytest
from scipy import stats

import fpfilters
from fpfilters import LABELS


def test_selection_keeps_features_that_separate_all_class_pairs():
    rng, classes = np.random.default_rng(0), np.repeat(range(5), 30)
    columns = {
        "rising": classes + rng.normal(0, 0.3, 150),
        "peaked": np.abs(classes - 2) + rng.normal(0, 0.3, 150),
        "random": rng.normal(size=150),
        "constant": np.ones(150),
    }
    rows = [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
    result = fpfilters.select_features(rows, [LABELS[class_index] for class_index in classes])
    assert result.selected == ("rising",)
    assert result.anova["peaked"] < 1e-10
    groups = columns["random"].reshape(5, 30)
    within = groups.var(axis=1, ddof=1).mean()
    assert result.anova["random"] == pytest.approx(stats.f.sf(30 * groups.mean(axis=1).var(ddof=1) / within, 4, 145))
    q = abs(groups[0].mean() - groups[4].mean()) / np.sqrt(within / 30)
    assert result.tukey["random"]["dry", "wet"] == pytest.approx(stats.studentized_range.sf(q, 5, 145))
    with pytest.raises(ValueError, match="two classes"):
        fpfilters.select_features(rows, ["dry"] * 150)


def test_undefined_values_are_omitted():
    rows, labels = [{"mean": value} for value in (1, 2, 8, 9, np.nan)], ["dry", "dry", "wet", "wet", "wet"]
    assert fpfilters.select_features(rows, labels) == fpfilters.select_features(rows[:4], labels[:4])
    with pytest.raises(ValueError, match="NaN for mean"):
        fpfilters.select_features([*rows[:3], rows[4]], labels[:4])
