"""Error rates from match scores, by the rules of the Fingerprint Verification Competition (FVC)."""

import numpy as np
from numpy.typing import ArrayLike


def det_curve(genuine: ArrayLike, impostor: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
    """Return the false match rate (FMR) and the false non-match rate (FNMR) at every threshold.

    Parameters
    ----------
    genuine, impostor : (N,) and (M,) arrays
        Similarity scores of mated and of non-mated pairs.

    Returns
    -------
    fmr, fnmr : arrays
        Percentage of impostor scores at or above, and of genuine scores below, each threshold.
        The thresholds are the unique scores in ascending order, then infinity.
    """
    genuine, impostor = _validate_scores(genuine, "genuine"), _validate_scores(impostor, "impostor")
    unique_scores, score_indices = np.unique(np.concatenate([genuine, impostor]), return_inverse=True)
    return compute_det_from_histograms(
        np.bincount(score_indices[: len(genuine)], minlength=len(unique_scores)),
        np.bincount(score_indices[len(genuine) :], minlength=len(unique_scores)),
    )


def equal_error_rate(genuine: ArrayLike, impostor: ArrayLike) -> float:
    """Return the EER in percent: the smaller mean of FMR and FNMR at the two thresholds around their crossing.

    Parameters
    ----------
    genuine, impostor : (N,) and (M,) arrays
        Similarity scores of mated and of non-mated pairs.

    Examples
    --------
    >>> equal_error_rate([3, 6, 7, 8], [0, 1, 2, 4])
    25.0
    """
    return compute_eer_from_det(*det_curve(genuine, impostor))


def fnmr_at_fmr(genuine: ArrayLike, impostor: ArrayLike, fmr: float) -> float:
    """Return the lowest FNMR among the thresholds whose FMR is at most `fmr`, in percent.

    Parameters
    ----------
    genuine, impostor : (N,) and (M,) arrays
        Similarity scores of mated and of non-mated pairs.
    fmr : float
        In percent: 1 gives FMR100, 0.1 gives FMR1000 and 0 gives ZeroFMR.
    """
    if not 0 <= fmr <= 100:
        raise ValueError(f"fmr must be a percentage from 0 to 100; got {fmr}.")
    fmr_values, fnmr_values = det_curve(genuine, impostor)
    return float(fnmr_values[fmr_values <= fmr].min())


def mate_ranks(scores: ArrayLike, mates: ArrayLike) -> np.ndarray:
    """Return the 1-based rank of each probe's mate in the gallery. Tied scores all get the worst rank.

    Parameters
    ----------
    scores : (probes, fingers) array
        Similarity score of each probe against each gallery finger.
    mates : (probes,) int array
        Column index of each probe's mate.
    """
    scores = np.asarray(scores)
    return (scores >= scores[np.arange(len(scores)), np.asarray(mates)][:, None]).sum(axis=1)


def cmc_curve(ranks: ArrayLike, gallery_size: int) -> np.ndarray:
    """Return the percentage of probes whose mate has at most rank k, for k from 1 to `gallery_size`.

    Examples
    --------
    >>> cmc_curve([1, 1, 3, 2], 3).tolist()
    [50.0, 75.0, 100.0]
    """
    counts = np.bincount(np.asarray(ranks), minlength=gallery_size + 1)[1:]
    return 100 * counts.cumsum()[:gallery_size] / counts.sum()


def compute_det_from_histograms(genuine: np.ndarray, impostor: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return FMR and FNMR in percent from the pair counts at each unique score, in ascending order of score."""
    rejected_genuine, rejected_impostor = (np.append(0, counts.cumsum()) for counts in (genuine, impostor))
    impostor_count = rejected_impostor[-1]
    return 100 * (impostor_count - rejected_impostor) / impostor_count, 100 * rejected_genuine / rejected_genuine[-1]


def compute_eer_from_det(fmr: np.ndarray, fnmr: np.ndarray) -> float:
    """Return the EER by FVC's rule, which allows for tied scores, where no threshold has FMR equal to FNMR."""
    before, after = np.flatnonzero(fnmr <= fmr)[-1], np.flatnonzero(fnmr >= fmr)[0]
    return float((fmr + fnmr)[[before, after]].min() / 2)


def _validate_scores(values: ArrayLike, name: str) -> np.ndarray:
    scores = np.asarray(values, float)
    if scores.ndim != 1 or not scores.size:
        raise ValueError(f"{name} must be a non-empty 1-D array of scores; got shape {scores.shape}.")
    if not np.isfinite(scores).all():
        raise ValueError(f"{name} must contain only finite scores; got NaN or infinity.")
    return scores
