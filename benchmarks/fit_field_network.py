"""Fit the field network. `fit_ridge_models.py` runs it.

One part of the loss compares each block's orientation and wavenumber with those of the known ridges. The other applies
the block's Gabor filter at one of its central pixels, and compares the response with the ridges there.
"""

import itertools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import ridge_examples
import torch
from scipy import ndimage
from torch import Tensor, nn

from fpfilters.filters.gabor import GABOR_RADIUS
from fpfilters.imaging.block_network import FEATURE_SCALE, save_layers
from fpfilters.ridge_field import compute_initial_stages
from fpfilters.ridges import field_network
from fpfilters.ridges.field_estimates import FEATURE_COUNT, VECTOR_COUNT, compute_field_estimates
from fpfilters.ridges.grids import DOWNSAMPLING_FACTOR, HALF_RES_BLOCK_SIZE
from fpfilters.ridges.steered_gabor import WAVENUMBER

HIDDEN_WIDTHS = (18, 12)
STEP_COUNT, BATCH_SIZE, LEARNING_RATE = 14000, 1024, 0.012
BLOCK_FRACTION = 0.7
"""Fraction of the labelled blocks that are used, which limits the memory."""
RESPONSE_WEIGHT, WAVENUMBER_WEIGHT, MINUTIA_WEIGHT = 4.0, 3.0, 4.0
"""MINUTIA_WEIGHT applies near the minutiae, which a filter could otherwise erase at little cost."""

OFFSETS = np.array(
    [
        (dy, dx)
        for dy, dx in itertools.product(range(GABOR_RADIUS + 1), range(-GABOR_RADIUS, GABOR_RADIUS + 1))
        if (dy > 0 or dx >= 0) and dy * dy + dx * dx <= GABOR_RADIUS * (GABOR_RADIUS + 1)
    ]
)
"""Half of the support of the filter, which is symmetric."""


class Samples(NamedTuple):
    """One row per block."""

    vectors: Tensor
    wavenumber_offsets: Tensor
    features: Tensor
    initial_wavenumber: Tensor
    true_field: Tensor
    weight: Tensor
    signal_patch: Tensor
    prefilter_patch: Tensor
    true_signal: Tensor
    response_weight: Tensor


def gather_patches(signal: np.ndarray, n: np.ndarray, y: np.ndarray, x: np.ndarray) -> np.ndarray:
    """Return the sum of the two pixels at each of OFFSETS and its negative."""
    padded = np.pad(signal, [(0, 0), *2 * [(GABOR_RADIUS, GABOR_RADIUS)]])
    centers = np.ravel_multi_index((n, y + GABOR_RADIUS, x + GABOR_RADIUS), padded.shape)[:, None]
    steps, pixels = OFFSETS @ [padded.shape[2], 1], padded.ravel()
    return ((pixels[centers + steps] + pixels[centers - steps]) / (1 + (steps == 0))).astype(np.float16)


def sample_blocks(rng: np.random.Generator, examples: Sequence[ridge_examples.Example]) -> list[np.ndarray]:
    """Return the columns of `Samples`."""
    truth = ridge_examples.compute_truth(examples)
    normalized, initial, probability, prefilter, moments = compute_initial_stages(np.stack([e.image for e in examples]))
    estimates = compute_field_estimates(initial, moments, normalized.local_energy, prefilter.energy, probability)
    is_sampled = (truth.weight > 0.3) & (probability > 0) & (rng.random(probability.shape) < BLOCK_FRACTION)
    n, row, column = np.nonzero(is_sampled)
    y, x = (HALF_RES_BLOCK_SIZE * index + rng.integers(1, 3, len(n)) for index in (row, column))
    has_minutia = np.zeros(truth.signal.shape, bool)
    for plane, minutiae in zip(has_minutia, truth.minutiae, strict=True):
        plane[tuple((minutiae[:, 1::-1].T // DOWNSAMPLING_FACTOR).astype(int))] = True
    is_near_minutia = ndimage.maximum_filter(has_minutia, (1, 7, 7))[n, y, x]
    return [
        *(values[n, row, :, column] for values in estimates),
        initial.orientation_field[n, WAVENUMBER, row, column],
        truth.field[n, :, row, column],
        truth.weight[is_sampled],
        gather_patches(normalized.signal, n, y, x),
        gather_patches(prefilter.signal, n, y, x),
        0.85 * truth.signal[n, y, x].clip(-1, 1),
        truth.weight[is_sampled] * np.where(is_near_minutia, np.float32(MINUTIA_WEIGHT), 1),
    ]


def map_to_range(logit: Tensor, bounds: tuple[float, float]) -> Tensor:
    return bounds[0] + (bounds[1] - bounds[0]) * logit.sigmoid()


def compute_taps(normal_angle: Tensor, sigma_across: Tensor, sigma_along: Tensor, wavenumber: Tensor) -> Tensor:
    dy, dx = torch.from_numpy(OFFSETS.T).float()
    across = normal_angle.cos()[:, None] * dx + normal_angle.sin()[:, None] * dy
    exponent = across**2 / sigma_across[:, None] ** 2 + (dx**2 + dy**2 - across**2) / sigma_along[:, None] ** 2
    taps = (-0.5 * exponent.clamp(max=40)).exp() * (wavenumber[:, None] * across).cos()
    return taps / (np.pi * sigma_across * sigma_along)[:, None]


def compute_loss(outputs: Tensor, batch: Samples) -> Tensor:
    """`outputs` has those of `field_network`, and a gain, which the rendering does not need."""
    coefficients, (blend,), offset_coefficients, (across, along, factor), (gain,) = outputs.T.split([5, 1, 3, 3, 1])
    vector = (coefficients.T[:, :, None] * batch.vectors.view(-1, VECTOR_COUNT, 2)).sum(1)
    unit_vector, true_vector = vector / (vector.norm(dim=1, keepdim=True) + 1e-3), batch.true_field[:, :2]
    wavenumber = batch.initial_wavenumber * (1 + (offset_coefficients.T * batch.wavenumber_offsets).sum(1))
    field_loss = (
        0.5 * (vector - true_vector).square().sum(1) + ((unit_vector - true_vector).square().sum(1) + 0.04).sqrt()
    )
    field_loss += WAVENUMBER_WEIGHT * ((wavenumber / batch.true_field[:, WAVENUMBER] - 1) ** 2 + 0.002).sqrt()
    taps = compute_taps(
        torch.atan2(vector[:, 1], vector[:, 0]).detach() / 2,
        map_to_range(across, field_network.ACROSS_RANGE),
        map_to_range(along, field_network.ALONG_RANGE),
        map_to_range(factor, field_network.FREQUENCY_FACTOR_RANGE) * wavenumber.detach(),
    )
    patch = (
        batch.signal_patch + map_to_range(blend, field_network.PREFILTER_WEIGHT_RANGE)[:, None] * batch.prefilter_patch
    )
    response_loss = ((1.5 * gain.sigmoid() * (taps * patch).sum(1)).tanh() - batch.true_signal) ** 2
    return (batch.weight * field_loss + RESPONSE_WEIGHT * batch.response_weight * response_loss).mean()


def fit_field_network(examples: Sequence[ridge_examples.Example]) -> None:
    rng, _ = np.random.default_rng(0), torch.manual_seed(0)
    parts = [sample_blocks(rng, chunk) for chunk in itertools.batched(examples, 32)]
    order = rng.permutation(sum(len(part[0]) for part in parts))
    samples = Samples(*(torch.from_numpy(np.concatenate(column)[order]) for column in zip(*parts, strict=True)))
    features = samples.features[::20] / FEATURE_SCALE
    variances, axes = torch.linalg.eigh(features.T.corrcoef())
    mean, whitening = features.mean(0), axes / (variances + 0.05).sqrt() @ axes.T / features.std(0)

    layers = [nn.Linear(*widths) for widths in itertools.pairwise([FEATURE_COUNT, *HIDDEN_WIDTHS, 13])]
    layers[-1].weight.data *= 0.1
    layers[-1].bias.data = torch.tensor([1.0, 0, 0, 0, 0, -1, *7 * [0]])
    network = nn.Sequential(*[module for layer in layers for module in (layer, nn.ReLU())][:-1])
    optimizer = torch.optim.AdamW(network.parameters(), fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, LEARNING_RATE, total_steps=STEP_COUNT)
    for step in range(STEP_COUNT):
        start = step * BATCH_SIZE % (len(order) - BATCH_SIZE)
        batch = Samples(*(column[start : start + BATCH_SIZE] for column in samples))
        optimizer.zero_grad()
        compute_loss(network((batch.features / FEATURE_SCALE - mean) @ whitening.T), batch).backward()
        optimizer.step()
        schedule.step()

    network.requires_grad_(False)
    layers[0].weight.copy_(layers[0].weight @ whitening)
    layers[0].bias -= layers[0].weight @ mean
    *hidden, output = (torch.column_stack([layer.weight, layer.bias]).numpy() for layer in layers)
    save_layers(field_network.WEIGHTS_PATH, [*hidden, output[:-1]])
