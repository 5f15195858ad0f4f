"""Refit the segmentation network, and overwrite `fpfilters/segmentation/network_weights.json`.

The examples are synthetic prints, clutter, and MINEX prints that are model-labelled by RidgeNet. No FVC set is read.
"""

import shutil
import tempfile
from collections.abc import Iterable
from functools import cache
from pathlib import Path

import datasets
import numpy as np
import torch
from segmentation_examples import FOREGROUND, UNRECOVERABLE, Example, generate_examples, make_example
from segmentation_hard_examples import make_hard_example, make_thin_ridge_example
from torch import Tensor, nn
from torch.nn import functional

from fpfilters.imaging.block_network import FEATURE_SCALE, GROUP_SIZE, MAX_ACTIVATION, save_layers
from fpfilters.ridges.grids import BLOCK_SIZE
from fpfilters.ridges.normalization import normalize_images
from fpfilters.ridges.orientation_frequency import estimate_orientation_field
from fpfilters.segmentation.features import FEATURE_COUNT, compute_features
from fpfilters.segmentation.network import RING_RADII, WEIGHTS_PATH
from fpfilters_nn.pretrained import load_by_name_or_path
from fpfilters_nn.training.examples import LabeledPrint
from fpfilters_nn.training.pseudo_labels import label_prints

MINEX_STRIDE = 9
"""Every ninth MINEX print is used, which leaves the others for checking."""
SHARD_COUNT, EXAMPLES_PER_SHARD = 6, {256: 1600, 96: 600}
"""The keys are image sides in pixels."""
HARD_EXAMPLE_COUNT, THIN_RIDGE_EXAMPLE_COUNTS = 2600, {256: 500, 64: 1000}
HIDDEN_WIDTHS = (12, 12, 12, 12, 6)
FIRST_STAGE, SECOND_STAGE, THIRD_STAGE = (10000, 0.02), (6000, 0.01), (2200, 0.005)
"""Step count and initial learning rate. The second stage adds the hard examples, and the third the thin ridges."""
BATCH_SIZE = 24
SMALL_BATCH_INTERVAL = 5
"""Every fifth batch has the smaller images."""
SMALL_BATCH_WEIGHT = 0.5
EMPTY_IMAGE_WEIGHT = 2.0
"""Loss weight of an image without foreground."""
SAMPLING_LOSS_RANGE = (0.01, 0.5)
"""An example is sampled in proportion to the square root of its latest loss, clipped to this range."""

type TrainingSet = tuple[Tensor, Tensor]
"""(N, FEATURE_COUNT, rows, columns) int16 features, and the (N, rows, columns) foreground fraction of each block,
which is -1 where the ridges are unrecoverable.
"""


def label_minex_prints(data_directory: Path) -> list[LabeledPrint]:
    with tempfile.TemporaryDirectory() as directory:
        for path in datasets.load_dataset(data_directory, "minex").paths[::MINEX_STRIDE]:
            shutil.copy(path, directory)
        return label_prints(load_by_name_or_path("ridgenet"), directory, "cpu")


def extract_features(image: np.ndarray) -> np.ndarray:
    normalized = normalize_images(image[None])
    return compute_features(normalized, estimate_orientation_field(normalized))[0].swapaxes(0, 1)


def pool_labels(labels: np.ndarray) -> np.ndarray:
    blocks = labels.reshape(len(labels) // BLOCK_SIZE, BLOCK_SIZE, -1, BLOCK_SIZE)
    return np.where((blocks == UNRECOVERABLE).any((1, 3)), -1, (blocks == FOREGROUND).mean((1, 3), dtype=np.float32))


def generate_shards(prints: list[LabeledPrint], size: int) -> Iterable[Example]:
    for seed in range(SHARD_COUNT):
        yield from generate_examples(make_example, prints, size, EXAMPLES_PER_SHARD[size], seed)


def build_training_set(examples: Iterable[Example]) -> TrainingSet:
    features, labels = zip(*((extract_features(image), pool_labels(each)) for image, each in examples), strict=True)
    return torch.from_numpy(np.ascontiguousarray(features)), torch.from_numpy(np.stack(labels))


@cache
def build_tap_matrix(side: int, radius: int) -> Tensor:
    """Return the matrix that sums the elements at offsets -radius, 0 and radius, with a replicated border."""
    indices = (torch.arange(side)[:, None] + torch.tensor([-radius, 0, radius])).clamp(0, side - 1)
    return functional.one_hot(indices, side).sum(1).float()


def average_rings(planes: Tensor, radius: int) -> Tensor:
    """Average square (count, side, side) planes over the ring."""
    taps = build_tap_matrix(planes.shape[1], radius)
    return torch.baddbmm(planes, taps.expand_as(planes), planes @ taps.T, beta=-1 / 8, alpha=1 / 8)


class SegmentationNetwork(nn.Module):
    """The network of `fpfilters.segmentation.network`, for square images, with whitened inputs."""

    def __init__(self, features: Tensor) -> None:
        super().__init__()
        values = features.transpose(0, 1).flatten(1) / FEATURE_SCALE
        variances, axes = torch.linalg.eigh(values.corrcoef())
        self.mean, self.whitening = values.mean(1), axes / (variances + 0.05).sqrt() @ axes.T / values.std(1)
        input_counts = (FEATURE_COUNT, *(width + GROUP_SIZE for width in HIDDEN_WIDTHS[:-1]), HIDDEN_WIDTHS[-1])
        self.layers = nn.ModuleList(map(nn.Linear, input_counts, (*HIDDEN_WIDTHS, 1)))
        with torch.no_grad():
            for layer in self.layers[:-1]:
                layer.bias.fill_(0.3)
            for layer in self.layers[1:-1]:  # A start near the identity acts as a residual connection.
                layer.weight += 0.7 * torch.eye(*layer.weight.shape)

    def get_parameters(self) -> list[tuple[Tensor, Tensor]]:
        """Return each layer's weight and bias, with the whitening folded into the first."""
        weight = self.layers[0].weight @ self.whitening
        return [
            (weight, self.layers[0].bias - weight @ self.mean),
            *((each.weight, each.bias) for each in self.layers[1:]),
        ]

    def forward(self, features: Tensor) -> Tensor:
        count, _, side, _ = features.shape
        activations = features.transpose(0, 1).flatten(1).float().div_(FEATURE_SCALE)
        *hidden, (logit_weight, logit_bias) = self.get_parameters()
        for (weight, bias), radius in zip(hidden, (0, *RING_RADII), strict=True):
            totals = torch.addmm(bias[:, None], weight[:, : len(activations)], activations)
            if radius:
                ring_means = average_rings(activations[:GROUP_SIZE].view(-1, side, side), radius)
                totals = totals.addmm_(weight[:, -GROUP_SIZE:], ring_means.view(GROUP_SIZE, -1))
            activations = functional.hardtanh(totals, 0, MAX_ACTIVATION)
        return (logit_weight @ activations + logit_bias).view(count, side, side)


def train_network(
    network: SegmentationNetwork, large: TrainingSet, small: TrainingSet, step_count: int, learning_rate: float
) -> None:
    matrices = [layer.weight for layer in network.layers[:-1]]
    optimizers = [
        torch.optim.Muon(matrices, learning_rate, weight_decay=0.005, momentum=0.9),
        torch.optim.Adam([network.layers[-1].weight, *(layer.bias for layer in network.layers)], learning_rate),
    ]
    schedules = [torch.optim.lr_scheduler.LinearLR(optimizer, 1, 0.01, step_count) for optimizer in optimizers]
    losses, sampling_weights = [], [torch.ones(len(labels)) for _, labels in (large, small)]
    for step in range(1, step_count + 1):
        is_small = step % SMALL_BATCH_INTERVAL == 0
        indices = torch.multinomial(sampling_weights[is_small], BATCH_SIZE * (2 if is_small else 1), replacement=True)
        features, labels = (tensor[indices] for tensor in (small if is_small else large))
        block_losses = functional.binary_cross_entropy_with_logits(network(features), labels, reduction="none")
        image_losses = (block_losses * (labels >= 0)).mean((1, 2))
        image_losses = image_losses * torch.where((labels == 0).all((1, 2)), EMPTY_IMAGE_WEIGHT, 1.0)
        sampling_weights[is_small][indices] = image_losses.detach().clamp(*SAMPLING_LOSS_RANGE).sqrt()
        loss = image_losses.mean()
        network.zero_grad()
        (loss * (SMALL_BATCH_WEIGHT if is_small else 1)).backward()
        nn.utils.clip_grad_norm_(network.parameters(), 0.5)
        for optimizer, schedule in zip(optimizers, schedules, strict=True):
            optimizer.step()
            schedule.step()
        losses.append(loss.item())
        if step % 1000 == 0:
            print(f"step {step}: loss {np.mean(losses[-1000:]):.4f}", flush=True)


def concatenate_sets(first: TrainingSet, second: TrainingSet) -> TrainingSet:
    return torch.cat([first[0], second[0]]), torch.cat([first[1], second[1]])


def main() -> None:
    prints = label_minex_prints(datasets.build_parser(__doc__).parse_args().data)
    large, small = (build_training_set(generate_shards(prints, size)) for size in EXAMPLES_PER_SHARD)
    torch.manual_seed(0)
    network = SegmentationNetwork(large[0][:500])
    train_network(network, large, small, *FIRST_STAGE)
    hard = build_training_set(generate_examples(make_hard_example, prints, 256, HARD_EXAMPLE_COUNT, SHARD_COUNT))
    large = concatenate_sets(large, hard)
    train_network(network, large, small, *SECOND_STAGE)
    thin, tiny = (
        build_training_set(generate_examples(make_thin_ridge_example, prints, size, count, SHARD_COUNT + 1))
        for size, count in THIN_RIDGE_EXAMPLE_COUNTS.items()
    )
    train_network(network, concatenate_sets(large, thin), tiny, *THIRD_STAGE)
    save_layers(WEIGHTS_PATH, [torch.column_stack(each).detach().numpy() for each in network.get_parameters()])


if __name__ == "__main__":
    main()
