"""The matching experiment: enhance a set of prints, extract templates and score pairs."""

from collections.abc import Callable, Hashable, Iterable, Sequence
from statistics import median
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from PIL import Image

import fpfilters
from fpfilters.evaluation import nbis
from fpfilters.evaluation.error_rates import mate_ranks
from fpfilters.evaluation.matchers import MatcherLike, resolve_matcher
from fpfilters.evaluation.protocols import encode_finger_ids, find_first_impressions, select_pairs
from fpfilters.evaluation.reference_metrics import fidelity
from fpfilters.evaluation.results import Evaluation
from fpfilters.validation import check_dpi

# The matchers' parameters assume 500 dpi. As in FVC, images within _UNSCALED_DPI_RANGE are not resampled.
_MATCHING_DPI = 500
_UNSCALED_DPI_RANGE = (400, 600)
_DPI_SAMPLE_SIZE = 40  # Minimum number of images, if there are that many, whose median estimates the resolution.


def evaluate(
    images: Sequence[np.ndarray],
    fingers: Sequence[Hashable],
    *,
    enhancer: Callable[[np.ndarray], np.ndarray] | None = None,
    matcher: MatcherLike = "bozorth3",
    protocol: str | ArrayLike = "all-pairs",
    max_impostors: int | None = None,
    dpi: float | None = None,
    identify: bool = False,
    nfiq2: bool = False,
    truths: Sequence[np.ndarray] | None = None,
    progress: Callable[[Sequence[Any], str], Iterable[Any]] = lambda steps, title: steps,
) -> Evaluation:
    """Measure the matching error rates of a set of prints after enhancement.

    Parameters
    ----------
    images : sequence of (H, W) uint8 arrays
        Prints from one sensor, each finger's first impression before its others.
    fingers : sequence
        The finger identifier of each print.
    enhancer : function, optional
        Takes a print and returns one of the same size, such as `fpfilters.enhance`. By default the
        prints are matched without enhancement.
    matcher : {"bozorth3", "mcc", "fpfilters-mcc"}, Matcher or function, optional
        A plain function takes two images and returns a similarity score.
    protocol : {"all-pairs", "fvc"} or (N, 2) int array, optional
        Both names compare every two impressions of a finger. As impostors "all-pairs" takes all other
        pairs, and "fvc" only pairs of first impressions. An array lists the pairs themselves.
    max_impostors : int, optional
        Use a fixed random sample of this many impostor pairs.
    dpi : float, optional
        Resolution of the prints; estimated from their ridges by default. Outside 400 to 600 they are
        resampled to 500 dpi after enhancement. It is not passed to `enhancer`.
    identify : bool, optional
        Also search for every later impression among the first impressions, for rank-k and CMC.
    nfiq2 : bool, optional
        Also score each enhanced print with NFIQ 2.
    truths : sequence of (H, W) uint8 arrays, optional
        The ground-truth image of each print, for PSNR, Jaccard, Dice and minutiae gained and lost.
    progress : function, optional
        Called with the items and the title of each long loop, and returns an iterable,
        as `rich.progress.track` does.

    Returns
    -------
    result : Evaluation
    """
    for name, values in {"fingers": fingers, "truths": truths}.items():
        if values is not None and len(values) != len(images):
            raise ValueError(f"{name} must have one item for each of the {len(images)} images; got {len(values)}.")
    matcher, finger_ids = resolve_matcher(matcher), encode_finger_ids(fingers)
    pairs = select_pairs(finger_ids, protocol, max_impostors)
    scale_factor = _compute_scale_factor(images, dpi)

    templates, nfiq2_scores, fidelities = [], [], []
    for index in progress(range(len(images)), "prints"):
        image = nbis.validate_image(images[index], f"images[{index}]")
        image = _rescale_image(_apply_enhancer(image, enhancer), scale_factor)
        templates.append(matcher.extract(image))
        if nfiq2:
            nfiq2_scores.append(nbis.nfiq2(image))
        if truths is not None:
            truth = nbis.validate_image(truths[index], f"truths[{index}]")
            fidelities.append(fidelity(image, _rescale_image(truth, scale_factor)))

    gallery = find_first_impressions(finger_ids)
    probes = np.delete(np.arange(len(images)), gallery) if identify else gallery[:0]
    search_pairs = np.stack(np.broadcast_arrays(gallery, probes[:, None]), axis=-1).reshape(-1, 2)
    scores = _score_pairs(np.concatenate([pairs, np.sort(search_pairs)]), templates, matcher.compare, progress)
    search_scores = scores[len(pairs) :].reshape(len(probes), len(gallery))
    return Evaluation(
        finger_ids,
        pairs,
        scores[: len(pairs)],
        rejected=tuple(index for index, template in enumerate(templates) if template is None),
        ranks=mate_ranks(search_scores, finger_ids[probes]) if identify else None,
        nfiq2=np.array(nfiq2_scores) if nfiq2 else None,
        fidelity=None if truths is None else tuple(fidelities),
    )


def _compute_scale_factor(images: Sequence[np.ndarray], dpi: float | None) -> float:
    """Return the factor by which the images are resampled for the matcher."""
    dpi = check_dpi(dpi, "dpi")
    if dpi is None:
        sample_indices = range(0, len(images), max(1, len(images) // _DPI_SAMPLE_SIZE))
        sample = (nbis.validate_image(images[index], f"images[{index}]") for index in sample_indices)
        dpi = median(fpfilters.analyze(image).dpi for image in sample)
    return 1.0 if _UNSCALED_DPI_RANGE[0] <= dpi <= _UNSCALED_DPI_RANGE[1] else _MATCHING_DPI / dpi


def _rescale_image(image: np.ndarray, scale_factor: float) -> np.ndarray:
    if scale_factor == 1:
        return image
    height, width = (max(1, round(size * scale_factor)) for size in image.shape)
    return np.array(Image.fromarray(image).resize((width, height), Image.Resampling.LANCZOS))


def _apply_enhancer(image: np.ndarray, enhancer: Callable[[np.ndarray], np.ndarray] | None) -> np.ndarray:
    if enhancer is None:
        return image
    # Copied, so that an in-place enhancer does not modify the caller's array.
    return nbis.validate_image(enhancer(image.copy()), "the enhancer's result")


def _score_pairs(
    pairs: np.ndarray,
    templates: list[Any],
    compare: Callable[[Any, Any], float],
    progress: Callable[[Sequence[Any], str], Iterable[Any]],
) -> np.ndarray:
    """Return the score of each row of `pairs`, comparing duplicates once. A pair with a None template scores 0."""
    unique_pairs, inverse_indices = np.unique(pairs, axis=0, return_inverse=True)
    scores = np.zeros(len(unique_pairs))
    for row in progress(range(len(unique_pairs)), "pairs"):
        first, second = (templates[index] for index in unique_pairs[row])
        if first is not None and second is not None:
            scores[row] = compare(first, second)
        if not np.isfinite(scores[row]):
            raise ValueError(f"matcher must return a finite score; got {scores[row]} for images {unique_pairs[row]}.")
    return scores[inverse_indices.ravel()]
