"""Train the mask refiner of a MinutiaNet alone, for many epochs on cached backbone features.

The scenes are those of the classical mask, which have far more clutter than the backbone's training examples.
"""

from collections.abc import Sequence
from itertools import batched

import numpy as np
import torch
from segmentation_examples import BACKGROUND, UNRECOVERABLE, generate_examples, make_example, sample_region
from segmentation_hard_examples import make_hard_example
from torch import Tensor
from torch.nn import functional

from fpfilters.synthetic import add_clutter
from fpfilters.synthetic.texture import apply_sigmoid, generate_noise, sample_log_uniform
from fpfilters_nn.inference.tiling import to_network_input
from fpfilters_nn.networks.minutianet import REFINER_INPUTS, MinutiaNet
from fpfilters_nn.networks.ridgenet import BLOCK_SIZE
from fpfilters_nn.training.examples import LabeledPrint, make_synthetic_example
from fpfilters_nn.training.muon import Muon

SCENE_SIZE = 240
STEP_COUNT, BATCH_SIZE, LEARNING_RATE = 2200, 16, 8e-3
UNRECOVERABLE_WEIGHT = 0.5
FOREGROUND_BIAS = 0.5  # Added to the logit afterwards, because clutter is rarer in use than here. Set by judgment.


def make_backbone_example(rng: np.random.Generator, finger, prints, size: int) -> tuple[np.ndarray, np.ndarray]:
    encoded = make_synthetic_example(rng, finger, size)
    return encoded[0], (encoded[2] > 127).astype(np.uint8)


def make_background_example(rng: np.random.Generator, finger, prints, size: int) -> tuple[np.ndarray, np.ndarray]:
    """Render a blot of isotropic grain, a page of text or a sensor's rim."""
    paper = np.full((size, size), rng.integers(190, 256), np.uint8)
    if rng.random() < 0.5:
        image = add_clutter(paper, str(rng.choice(["text", "text", "rim"])), seed=int(rng.integers(2**62)))
    else:
        grain = generate_noise(rng, paper.shape, rng.uniform(0.9, 3)) + rng.uniform(-0.6, 0.6)
        ink = rng.uniform(0.3, 0.9) * apply_sigmoid(sample_log_uniform(rng, 0.3, 12) * grain)
        image = (paper * (1 - ink * (sample_region(rng, size) | (rng.random() < 0.2)))).astype(np.uint8)
    return image, np.zeros_like(paper)


def make_distant_residue_example(rng: np.random.Generator, finger, prints, size: int) -> tuple[np.ndarray, np.ndarray]:
    """Render a print along one side, and the faint, fragmented residue of another beyond a gap."""
    paper, rows = rng.uniform(150, 250), np.arange(size)[:, None] + 6 * generate_noise(rng, (size, size), 30)
    boundary, contrast = rng.uniform(30, 90), rng.uniform(0.35, 0.85)
    skin, other = finger[80 : 80 + size, 40 : 40 + size], finger.relief[-size:, -size:].T
    mask = skin.mask & (rows < boundary)
    fragments = apply_sigmoid(
        3 * (other + rng.uniform(-1, 0) + rng.uniform(0.2, 0.8) * generate_noise(rng, mask.shape, 1.3))
    )
    residue = rng.uniform(0.04, 0.2) * fragments * apply_sigmoid((rows - boundary - rng.uniform(10, 90)) / 8)
    image = paper * (1 - contrast * (mask * apply_sigmoid(3 * skin.relief) + residue))
    image *= 1 - rng.uniform(0, 0.35) * apply_sigmoid(2 * generate_noise(rng, mask.shape, 70))
    image += rng.normal(0, rng.uniform(0.3, 2), mask.shape)
    turn_count = rng.integers(4)
    return np.rot90(image.clip(0, 255), turn_count).astype(np.uint8), np.rot90(mask, turn_count).astype(np.uint8)


SCENE_COUNTS = {
    make_example: 1800,
    make_hard_example: 500,
    make_backbone_example: 700,
    make_background_example: 400,
    make_distant_residue_example: 300,
}


@torch.no_grad()
def compute_dataset(network: MinutiaNet, prints: Sequence[LabeledPrint]) -> list[Tensor]:
    """Return the float16 inputs of the refiner, then its target and the loss weight, for every scene."""
    batches = []
    for seed, (make_scene, count) in enumerate(SCENE_COUNTS.items()):
        for examples in batched(generate_examples(make_scene, prints, SCENE_SIZE, count, seed), 4):
            images, labels = (torch.from_numpy(np.stack(arrays)) for arrays in zip(*examples, strict=True))
            features = network.run_backbone(to_network_input(images))
            targets = labels != BACKGROUND, torch.where(labels == UNRECOVERABLE, UNRECOVERABLE_WEIGHT, 1)
            maps = [getattr(features, name) for name in REFINER_INPUTS]
            maps += [functional.avg_pool2d(target[:, None].float(), BLOCK_SIZE) for target in targets]
            batches.append([tensor.half() for tensor in maps])
    return [torch.cat(column) for column in zip(*batches, strict=True)]


def train_refiner(network: MinutiaNet, dataset: list[Tensor]) -> None:
    """Reinitialize `network.mask_refiner` and train it."""
    torch.manual_seed(0)
    network.mask_refiner = refiner = MinutiaNet().mask_refiner.to(memory_format=torch.channels_last)
    kernels = [parameter for parameter in refiner.parameters() if parameter.ndim == 4 and len(parameter) > 1]
    others = [parameter for parameter in refiner.parameters() if parameter.ndim < 4 or len(parameter) == 1]
    matrices = [kernel.detach().permute(0, 2, 3, 1).flatten(1) for kernel in kernels]
    optimizers = Muon(matrices, weight_decay=0.1, dtype=torch.float32), torch.optim.Adam(others)
    losses = []
    for step in range(STEP_COUNT):
        indices = torch.randint(len(dataset[0]), (BATCH_SIZE,))
        context, *inputs, target, weight = (tensor[indices].float() for tensor in dataset)
        logit = refiner(functional.dropout2d(context, 0.1), *inputs)
        loss = functional.binary_cross_entropy_with_logits(logit, target, weight)
        refiner.zero_grad()
        loss.backward()
        for matrix, kernel in zip(matrices, kernels, strict=True):
            matrix.grad = kernel.grad.permute(0, 2, 3, 1).flatten(1)
        for optimizer in optimizers:
            optimizer.param_groups[0]["lr"] = LEARNING_RATE * min((step + 1) / 30, 1 - step / STEP_COUNT)
            optimizer.step()
        losses.append(loss.item())
    refiner.output.bias.detach().add_(FOREGROUND_BIAS)
    print("Mask loss by quarter of the run:", np.reshape(losses, (4, -1)).mean(1).round(4))
