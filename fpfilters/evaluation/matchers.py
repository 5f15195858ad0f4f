"""The matcher interface (template extraction and comparison) and the built-in matchers."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from fpfilters import api
from fpfilters.evaluation.mcc import cylinder_code, cylinder_code_score
from fpfilters.evaluation.minutiae import extract_minutiae
from fpfilters.evaluation.nbis import compute_bozorth3_score, extract_nbis_template
from fpfilters.ridges.resolution import REFERENCE_DPI


@dataclass(frozen=True)
class Matcher:
    """A matcher with separate extraction and comparison, so that each print's template is extracted only once.

    Attributes
    ----------
    extract : function of an (H, W) uint8 array
        Returns a template of any type, or None to reject the print.
    compare : function of two templates
        Returns a similarity score.
    """

    extract: Callable[[np.ndarray], Any]
    compare: Callable[[Any, Any], float]


MatcherLike = str | Matcher | Callable[[np.ndarray, np.ndarray], float]


def _extract_cylinder_code(image: np.ndarray) -> Any:
    """Use the library's own extractor. `evaluate` has already resampled `image` to approximately 500 dpi."""
    return cylinder_code(api.extract_minutiae(image, dpi=REFERENCE_DPI, light_ridges=False).rows[:, :3])


MATCHERS = {
    "bozorth3": Matcher(extract_nbis_template, compute_bozorth3_score),
    "mcc": Matcher(lambda image: cylinder_code(extract_minutiae(image)), cylinder_code_score),
    "fpfilters-mcc": Matcher(_extract_cylinder_code, cylinder_code_score),
}


def resolve_matcher(matcher: MatcherLike) -> Matcher:
    """Return the `Matcher` for a key of `MATCHERS`, a function of two images or a `Matcher`."""
    if isinstance(matcher, Matcher):
        return matcher
    if callable(matcher):
        return Matcher(lambda image: image, matcher)
    if matcher not in MATCHERS:
        raise ValueError(f"matcher must be one of {', '.join(MATCHERS)}, a Matcher or a function; got {matcher!r}.")
    return MATCHERS[matcher]
