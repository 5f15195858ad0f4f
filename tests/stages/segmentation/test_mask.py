"""Conversion of a user mask to a foreground probability."""

import numpy as np
from PIL import Image

from fpfilters.ridge_field import estimate_ridge_field
from tests.stages.helpers import IMAGE, assert_close, get_first_image
from tests.stages.imaging import reference as imaging_reference
from tests.stages.ridges import reference as ridges_reference


def test_user_mask_conversion_matches_reference(xp):
    image, mask = IMAGE[:224, :184].copy(), np.tri(224, 184, dtype=np.float32)
    image[150:] = 200
    result = get_first_image(
        estimate_ridge_field(xp.asarray(image[None]), xp.asarray(mask[None] > 0)).foreground_probability
    )
    block_mask = np.array(Image.fromarray(mask).resize((23, 28), Image.Resampling.BICUBIC))
    textured = imaging_reference.apply_ramp(np.sqrt(ridges_reference.normalize_images(image)[2]), 0.7, 2 * 0.7)
    assert_close(result[2:, 2:-2], (imaging_reference.apply_ramp(block_mask, 0.1, 0.9) * textured)[2:, 2:-2])
