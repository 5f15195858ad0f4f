from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fpfilters import evaluation
from fpfilters.evaluation import Evaluation

score_lists = st.lists(st.integers(0, 12), min_size=1, max_size=40)


def count_error_rates(genuine, impostor):
    """Return (FMR, FNMR) at each threshold, as exact fractions."""
    return [
        (
            Fraction(sum(s >= t for s in impostor), len(impostor)),
            Fraction(sum(s < t for s in genuine), len(genuine)),
        )
        for t in [*sorted({*genuine, *impostor}), np.inf]
    ]


def compute_reference_eer(genuine, impostor):
    rates = count_error_rates(genuine, impostor)
    below = [fmr + fnmr for fmr, fnmr in rates if fnmr <= fmr][-1]
    above = next(fmr + fnmr for fmr, fnmr in rates if fnmr >= fmr)
    return float(50 * min(below, above))


@given(score_lists, score_lists, st.sampled_from([0, 1, 10, 25]))
def test_rates_match_direct_counting(genuine, impostor, max_fmr):
    rates = count_error_rates(genuine, impostor)
    assert np.allclose(np.transpose(evaluation.det_curve(genuine, impostor)), 100 * np.array(rates, float))
    assert evaluation.equal_error_rate(genuine, impostor) == pytest.approx(compute_reference_eer(genuine, impostor))
    min_fnmr = min(fnmr for fmr, fnmr in rates if 100 * fmr <= max_fmr)
    assert evaluation.fnmr_at_fmr(genuine, impostor, max_fmr) == pytest.approx(float(100 * min_fnmr))


def test_eer_of_normal_distributions_two_sigmas_apart():
    noise = np.random.default_rng(0).normal(size=(2, 100_000))
    assert evaluation.equal_error_rate(noise[0] + 2, noise[1]) == pytest.approx(15.87, abs=0.2)


def test_eer_of_separable_and_constant_scores():
    assert evaluation.equal_error_rate([5, 6], [1, 2]) == 0
    assert evaluation.equal_error_rate([0, 0], [0, 0, 0]) == 50


def test_tied_scores_get_worst_rank():
    assert evaluation.mate_ranks([[9, 1, 1], [5, 5, 1], [0, 0, 0]], [0, 1, 2]).tolist() == [1, 2, 3]


@pytest.mark.parametrize("invalid_scores", [[], [np.nan], [[1, 2]]])
def test_error_names_invalid_scores(invalid_scores):
    with pytest.raises(ValueError, match="impostor"):
        evaluation.equal_error_rate([1], invalid_scores)


def simulate_evaluation(seed, separation=2.0, finger_sigma=1.0):
    """Return normal scores for 20 fingers of 5 prints, whose genuine means vary by `finger_sigma`."""
    rng = np.random.default_rng(seed)
    fingers = np.repeat(np.arange(20), 5)
    pairs = np.column_stack(np.triu_indices(100, 1))
    first, second = fingers[pairs].T
    genuine_means = separation + finger_sigma * rng.normal(size=20)
    return Evaluation(fingers, pairs, (rng.normal(size=len(pairs)) + (first == second) * genuine_means[first]).round(1))


def test_weighted_resample_equals_explicit_resample():
    result = simulate_evaluation(0)
    sampled_fingers = np.random.default_rng(7).integers(20, size=20)
    first, second = result.fingers[result.pairs].T
    genuine = [s for f in sampled_fingers for s in result.scores[(first == f) & (second == f)]]
    impostor = [
        s
        for f in sampled_fingers
        for g in sampled_fingers
        if f < g
        for s in result.scores[(first == f) & (second == g)]
    ]
    interval = evaluation.eer_interval(result, resamples=1, seed=7)
    assert interval.low == interval.high == pytest.approx(evaluation.equal_error_rate(genuine, impostor))


def test_interval_covers_population_eer():
    expected_eer = 20.37  # Phi(-2 / (1 + sqrt 2)): genuine N(2, 2) against impostor N(0, 1).
    intervals = [evaluation.eer_interval(simulate_evaluation(seed), resamples=200) for seed in range(40)]
    assert sum(interval.low <= expected_eer <= interval.high for interval in intervals) >= 34
    assert np.mean([interval.high - interval.low for interval in intervals]) < 18


def test_paired_bootstrap_detects_difference_when_intervals_overlap():
    baseline, better = simulate_evaluation(1), simulate_evaluation(1, separation=2.4)
    assert evaluation.eer_interval(better).high > evaluation.eer_interval(baseline).low
    difference = evaluation.eer_difference(better, baseline)
    assert difference.low < difference.value == better.eer - baseline.eer < difference.high < 0
    assert evaluation.eer_difference(baseline, baseline) == evaluation.Interval(0, 0, 0)


def test_eer_difference_rejects_different_pairs():
    result = simulate_evaluation(0)
    with pytest.raises(ValueError, match="different pairs"):
        evaluation.eer_difference(result, Evaluation(result.fingers, result.pairs[1:], result.scores[1:]))
