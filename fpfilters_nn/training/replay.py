"""Batches sampled from a replay buffer that resides on the training device and that worker processes refill.

The buffer's contents at a step, and the batch drawn from them, depend only on the recipe and the step. The worker count
does not affect them, and a resumed run regenerates them.
"""

import math
from collections.abc import Generator, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from fpfilters_nn.training.config import Recipe
from fpfilters_nn.training.dataset import CHUNK_AREA, PATCH_COUNTS, ChunkDataset
from fpfilters_nn.training.examples import CHANNEL_COUNT, LabeledPrint

_PREFILL_BATCHES = 16  # Size of the buffer's contents at step 0, in batches.
_MAX_LOG_GAMMA = 0.4  # The gamma of the photometric augmentation is log-uniform within exp(±_MAX_LOG_GAMMA).
_COSINE_CHANNEL, _SINE_CHANNEL = 3, 4


class Batch(NamedTuple):
    """Float32 maps of shape (N, 1, H, W), except for `orientation`, which has two channels."""

    image: Tensor  # -1 (black) to 1.
    ridges: Tensor  # -1 in a valley to 1 on a ridge. It is also defined outside the mask.
    mask: Tensor  # 0 or 1.
    orientation: Tensor  # cos 2θ and sin 2θ.
    label_weight: Tensor  # Loss weight of `ridges` and `orientation`, in [0, 1].

    @property
    def target_image(self) -> Tensor:
        """The ideal enhanced image: -1 on a ridge and 1 elsewhere."""
        return 1 - 2 * self.mask * (self.ridges > 0)


def decode_examples(examples: Tensor) -> Batch:
    """Dequantize a stack of `encode_example` results."""
    image, ridges, mask, orientation, label_weight = examples.split([1, 1, 1, 2, 1], dim=1)
    return Batch(image / 127.5 - 1, ridges / 127.5 - 1, mask / 255, orientation / 127.5 - 1, label_weight / 255)


def generate_batches(
    recipe: Recipe, first_step: int, device: str, workers: int, labeled_prints: Sequence[LabeledPrint] = ()
) -> Generator[Tensor]:
    """Yield the augmented (N, CHANNEL_COUNT, size, size) uint8 examples of each step from `first_step`, on `device`."""

    def count_chunks(step: int) -> int:
        """Return the number of chunks that have been generated when `step` samples its batch."""
        return math.ceil(recipe.batch * (_PREFILL_BATCHES + step / recipe.reuse) / CHUNK_AREA)

    capacity = min(math.ceil(recipe.buffer_size / CHUNK_AREA), count_chunks(recipe.steps - 1))
    buffers = {
        scale: torch.empty(
            (capacity, count, CHANNEL_COUNT, scale * recipe.patch, scale * recipe.patch),
            dtype=torch.uint8,
            device=device,
        )
        for scale, count in PATCH_COUNTS.items()
    }
    next_index = max(count_chunks(first_step) - capacity, 0)
    loader = torch.utils.data.DataLoader(
        ChunkDataset(patch_size=recipe.patch, seed=recipe.seed, labeled_prints=labeled_prints),
        batch_size=None,
        sampler=range(next_index, count_chunks(recipe.steps - 1)),
        num_workers=workers,
        pin_memory=device == "cuda",
    )
    chunks, generator = iter(loader), torch.Generator(device)
    for step in range(first_step, recipe.steps):
        while next_index < count_chunks(step):
            for scale, examples in next(chunks).items():
                buffers[scale][next_index % capacity].copy_(examples, non_blocking=True)
            next_index += 1
        rng = np.random.default_rng([recipe.seed, step, 1])
        generator.manual_seed(int(rng.integers(2**62)))
        scale = _sample_scale(rng, recipe.batch)
        candidates = buffers[scale][:next_index].flatten(0, 1)
        indices = torch.randint(len(candidates), (recipe.batch // scale**2,), generator=generator, device=device)
        yield _apply_random_gamma(generator, apply_random_symmetry(rng, candidates.index_select(0, indices)))


def _sample_scale(rng: np.random.Generator, batch_size: int) -> int:
    """Sample the patch scale of a batch in proportion to its area in a chunk. Every batch has about the same area."""
    areas = {scale: count * scale**2 for scale, count in PATCH_COUNTS.items() if scale**2 <= batch_size}
    return int(rng.choice(list(areas), p=np.divide(list(areas.values()), sum(areas.values()))))


def apply_random_symmetry(rng: np.random.Generator, examples: Tensor) -> Tensor:
    """Apply one of the eight symmetries of the square to encoded `examples`, and to the orientations that they hold."""
    transpose, flip_y, flip_x = rng.random(3) < 0.5
    examples = examples.flip([axis for axis, flip in ((2, flip_y), (3, flip_x)) if flip])
    # Inverting the bits negates an encoded label.
    if flip_y != flip_x:
        examples[:, _SINE_CHANNEL].bitwise_not_()
    if transpose:
        examples[:, _COSINE_CHANNEL].bitwise_not_()
        examples = examples.transpose(2, 3).contiguous()
    return examples


def _apply_random_gamma(generator: torch.Generator, examples: Tensor) -> Tensor:
    """Apply a random gamma curve to the image of each example, in place."""
    log_gamma = torch.empty((len(examples), 1, 1), device=examples.device)
    log_gamma.uniform_(-_MAX_LOG_GAMMA, _MAX_LOG_GAMMA, generator=generator)
    examples[:, 0] = (examples[:, 0] / 255).pow_(log_gamma.exp_()).mul_(255).round_()
    return examples
