"""An infinite dataset of example chunks. A chunk depends only on the seed and its index, so any worker can make it."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from fpfilters.extension import sample_log_uniform
from fpfilters.synthetic import make_print
from fpfilters_nn.training.examples import PERIOD_RANGE, LabeledPrint, make_real_example, make_synthetic_example

FIRST_TRAINING_SEED = 2**32
"""Fingers with lower seeds are never trained on, so they serve for validation."""

PATCH_COUNTS = {1: 28, 2: 5}
"""Patches per chunk, by their size as a multiple of `Recipe.patch`.

Small patches are more varied per pixel. Large ones keep the network from depending on the patch border.
"""

CHUNK_AREA = sum(count * scale**2 for scale, count in PATCH_COUNTS.items())
"""Area of a chunk, in patches of scale 1."""

_REAL_PRINT_PROBABILITY = 0.35  # Per patch, if pseudo-labeled prints are provided.
_MAX_DISTORTION, _MIN_DISTORTED_PERIOD = 0.4, 7.0  # Compression would make finer ridges alias.
_COARSE_PROBABILITY, _COARSE_PERIOD_RANGE = 0.05, (PERIOD_RANGE[1], 19.0)  # As in stretched skin, or near the joint.
_FINGER_SHAPE = (42, 33)  # In ridge periods.

type Chunk = dict[int, Tensor]
"""For each scale in `PATCH_COUNTS`, its (count, CHANNEL_COUNT, size, size) uint8 examples."""


class ChunkDataset(torch.utils.data.Dataset[Chunk]):
    """The synthetic patches of a chunk are crops of one finger, which amortizes the cost of generating it."""

    def __init__(self, *, patch_size: int, seed: int, labeled_prints: Sequence[LabeledPrint] = ()) -> None:
        self.patch_size, self.seed, self.labeled_prints = patch_size, seed, labeled_prints

    def __getitem__(self, index: int) -> Chunk:
        rng = np.random.default_rng([self.seed, index])
        period = sample_log_uniform(
            rng, *(_COARSE_PERIOD_RANGE if rng.random() < _COARSE_PROBABILITY else PERIOD_RANGE)
        )
        height, width = (round(ridge_count * max(period, 8)) for ridge_count in _FINGER_SHAPE)
        finger_seed = FIRST_TRAINING_SEED * (self.seed + 1) + index
        distortion = rng.uniform(0, _MAX_DISTORTION) if period > _MIN_DISTORTED_PERIOD else 0.0
        finger = make_print((height, width), seed=finger_seed, impression=1, period=period, distortion=distortion)

        def make_example(size: int) -> np.ndarray:
            if self.labeled_prints and rng.random() < _REAL_PRINT_PROBABILITY:
                return make_real_example(rng, self.labeled_prints, size)
            return make_synthetic_example(rng, finger, size)

        return {
            scale: torch.from_numpy(np.stack([make_example(scale * self.patch_size) for _ in range(count)]))
            for scale, count in PATCH_COUNTS.items()
        }
