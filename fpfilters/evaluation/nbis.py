"""NIST's MINDTCT, BOZORTH3 and NFIQ 2, through the nbis-py package."""

import io
import threading
from typing import Any

import numpy as np
from PIL import Image

from fpfilters.optional_imports import import_optional

# In pixels. MINDTCT overflows a stack buffer and aborts the process on images smaller than its 24-pixel window.
_MIN_IMAGE_SIZE = 32
_thread_state = threading.local()


def nfiq2(image: np.ndarray) -> int:
    """Return NIST's NFIQ 2 quality score.

    Parameters
    ----------
    image : (H, W) uint8 array
        Dark ridges on white, at 500 dpi.

    Returns
    -------
    score : int
        From 0 to 100. An image that NFIQ 2 rejects (blank, too small, or a print over 800x1000 pixels) scores 0.
    """
    template = extract_nbis_template(image, with_quality=True)
    return 0 if template is None else int(template.quality().score)


def extract_nbis_template(image: np.ndarray, *, with_quality: bool = False) -> Any:
    """Return MINDTCT's template of `image`, or None if it rejects the image. `with_quality` also runs NFIQ 2."""
    nbis = import_optional("nbis", "evaluation")
    if min(validate_image(image, "image").shape) < _MIN_IMAGE_SIZE:
        return None
    png_buffer = io.BytesIO()
    Image.fromarray(image).save(png_buffer, "PNG", compress_level=0)
    try:
        return _get_extractor(with_quality).extract_minutiae(png_buffer.getvalue())
    except nbis.NbisError:
        return None


def compute_bozorth3_score(first: Any, second: Any) -> float:
    """Return the BOZORTH3 similarity score of two results of `extract_nbis_template`."""
    return first.compare(second)


def validate_image(image: np.ndarray, name: str) -> np.ndarray:
    """Return `image` if it is an (H, W) uint8 NumPy array. Otherwise raise an error that names the parameter `name`."""
    if not isinstance(image, np.ndarray):
        raise TypeError(f"{name} must be a NumPy array; got {type(image).__name__}.")
    if image.ndim != 2 or image.dtype != np.uint8:
        raise ValueError(f"{name} must be an (H, W) uint8 array; got {image.dtype} of shape {image.shape}.")
    return image


def _get_extractor(with_quality: bool) -> Any:
    """Return this thread's extractor. It is cached, because creating one loads NFIQ 2's random forest."""
    nbis = import_optional("nbis", "evaluation")
    extractors = vars(_thread_state).setdefault("extractors", {})
    if with_quality not in extractors:
        extractors[with_quality] = nbis.new_nbis_extractor(
            nbis.NbisExtractorSettings(
                min_quality=0.0,
                get_center=False,
                check_fingerprint=False,
                compute_nfiq2=with_quality,
                ppi=None,
            )
        )
    return extractors[with_quality]
