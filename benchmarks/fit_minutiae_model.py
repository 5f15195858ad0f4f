"""Fit the minutia classifier and the reliability map. `fit_ridge_models.py` runs it.

A candidate of an example is true if the known ridges have it too. A first classifier, fitted to those, registers the
two impressions of each MINEX finger, where a candidate is true if both have it. The final classifier is fitted to
these, and to the skeletons of more synthetic prints.
"""

import itertools
import json
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import datasets
import minutiae_labels
import numpy as np
import ridge_examples
import torch
from scipy import ndimage
from torch.nn import functional

from fpfilters.api import DEFAULT_METHOD, DEFAULT_QAP
from fpfilters.batching import Batch
from fpfilters.minutiae import features
from fpfilters.minutiae.candidates import find_candidates
from fpfilters.minutiae.classifier import ACROSS_OFFSET, ALONG_OFFSET, CONFIDENCE_LOGIT, ROTATION, TYPE_LOGIT
from fpfilters.minutiae.model import MODEL_PATH
from fpfilters.minutiae.reliability import compute_reliability_features
from fpfilters.minutiae.template import ENDING
from fpfilters.pipeline import Pipeline
from fpfilters.ridges.grids import BLOCK_SIZE, DOWNSAMPLING_FACTOR
from fpfilters.segmentation.mask import FOREGROUND_THRESHOLD

HIDDEN_WIDTHS = (96, 48)
BATCH_SIZE, LEARNING_RATE, WEIGHT_DECAY = 512, 4e-3, 0.3
REGISTRATION_EPOCHS, FINAL_EPOCHS = 4, 12
TYPE_WEIGHT, CORRECTION_WEIGHT = 0.3, 0.4
CORRECTION_SCALES = (1.0, 0.5, 0.15)
"""The errors of ALONG_OFFSET, ACROSS_OFFSET and ROTATION that have equal losses."""
UNLABELLED_WEIGHT, PAIR_WEIGHT, SKELETON_WEIGHT = 0.3, 2.0, 0.8
"""Loss weights. A candidate outside the known ridges is unlabelled, and counts as false."""
SKELETON_SEEDS, SKELETON_COPY_COUNT = range(100, 220), 4
TIP_OFFSET = 2.3
"""Pixels by which a true minutia is moved from the tip of its ridge or valley towards the junction in front of it."""
MAX_PAIRING_COST, DIRECTION_COST = 11.0, 12.0
"""cost = distance in pixels + DIRECTION_COST * (1 - cos(difference of the directions))."""
MIN_BLOCK_AGREEMENT = 0.75
"""A block is correct if the enhanced image agrees with the true ridge map in this fraction of its pixels."""

WEIGHT = ROTATION + 1
"""The last column of the targets. The others are the classifier's outputs, with NaN where they are unknown."""


class Candidates(NamedTuple):
    rows: np.ndarray
    """(N, 4): x and y in pixels, direction and polarity. Registration appends the confidence."""
    features: np.ndarray


type LabelledCandidates = tuple[np.ndarray, np.ndarray]
"""The features and the targets."""


def create_pipeline(image: np.ndarray, mask: np.ndarray | None = None) -> Pipeline:
    return Pipeline(Batch(image, dpi=500, mask=mask, light_ridges=False).stacks[0])


def extract_candidates(image: np.ndarray) -> Candidates:
    pipeline = create_pipeline(image)
    filtered, field = pipeline.filter_ridges(DEFAULT_METHOD, DEFAULT_QAP), pipeline.field
    result = find_candidates(filtered, field.orientation_field, field.foreground_probability, ridge_examples.CAPACITY)
    (rows,) = ridge_examples.list_candidates(result)
    return Candidates(rows, features.compute_features(result, filtered, field)[0, :, : len(rows)].T.copy())


def compute_targets(rows: np.ndarray, true_rows: np.ndarray, label_weight: np.ndarray) -> np.ndarray:
    offsets = (true_rows[:, :2] - rows[:, None, :2]) @ [1, 1j] * np.exp(-1j * rows[:, 2:3])
    rotations = np.angle(np.exp(1j * (true_rows[:, 2] - rows[:, 2:3])))
    pairs = minutiae_labels.assign_pairs(abs(offsets) + DIRECTION_COST * (1 - np.cos(rotations)), MAX_PAIRING_COST)
    is_labelled = label_weight[tuple((rows[:, 1::-1].T // BLOCK_SIZE).astype(int))] > 0.3
    pairs = paired, mates = tuple(indices[is_labelled[pairs[0]]] for indices in pairs)
    targets = np.full((len(rows), WEIGHT + 1), np.nan)
    targets[:, CONFIDENCE_LOGIT] = np.isin(np.arange(len(rows)), paired)
    targets[:, WEIGHT] = np.where(is_labelled, 1, UNLABELLED_WEIGHT)
    targets[paired, TYPE_LOGIT] = rows[paired, 3] == true_rows[mates, 3]
    targets[paired, ALONG_OFFSET] = (offsets[pairs].real - TIP_OFFSET) / DOWNSAMPLING_FACTOR
    targets[paired, ACROSS_OFFSET] = offsets[pairs].imag / DOWNSAMPLING_FACTOR
    targets[paired, ROTATION] = rotations[pairs]
    return targets


def label_examples(examples: Sequence[ridge_examples.Example]) -> Iterator[LabelledCandidates]:
    for chunk in itertools.batched(examples, 32):
        truth = ridge_examples.compute_truth(chunk)
        for example, true_rows, label_weight in zip(chunk, truth.minutiae, truth.weight, strict=True):
            rows, values = extract_candidates(example.image)
            yield values, compute_targets(rows, true_rows, label_weight)


def rate_candidates(image: np.ndarray, network: torch.nn.Sequential) -> Candidates:
    """Return the candidates with corrected positions, and with their confidence as a fifth column."""
    rows, values = extract_candidates(image)
    outputs = network(torch.from_numpy(values))
    along, across = DOWNSAMPLING_FACTOR * outputs[:, [ALONG_OFFSET, ACROSS_OFFSET]].numpy().T
    offsets = (along + 1j * across) * np.exp(1j * rows[:, 2])
    rows[:, :2] += np.column_stack([offsets.real, offsets.imag])
    return Candidates(np.column_stack([rows, outputs[:, CONFIDENCE_LOGIT].sigmoid()]), values)


def create_targets(labels: np.ndarray, weight: float) -> np.ndarray:
    targets = np.full((len(labels), WEIGHT + 1), np.nan)
    targets[:, CONFIDENCE_LOGIT], targets[:, WEIGHT] = labels, weight
    return targets


def label_pairs(dataset: datasets.Dataset, network: torch.nn.Sequential) -> Iterator[LabelledCandidates]:
    """Label the candidates of each print by their consistency with the finger's other impression."""
    prints = [rate_candidates(image, network) for image in dataset.images]
    for index, other in itertools.permutations(range(len(prints)), 2):
        if dataset.fingers[index] == dataset.fingers[other]:
            labels = minutiae_labels.label_by_consistency(prints[index].rows, prints[other].rows)
            yield prints[index].features[np.isfinite(labels)], create_targets(labels[np.isfinite(labels)], PAIR_WEIGHT)


def label_by_skeleton(network: torch.nn.Sequential) -> Iterator[LabelledCandidates]:
    """Label the candidates of synthetic prints by the endings and junctions of their true skeletons."""
    for sample in minutiae_labels.generate_samples(SKELETON_SEEDS, SKELETON_COPY_COUNT):
        rows, values = rate_candidates(sample.image, network)
        mates = minutiae_labels.match_minutiae(rows, sample.true_minutiae)
        is_true = mates != minutiae_labels.UNMATCHED
        targets = create_targets(is_true, SKELETON_WEIGHT)
        targets[is_true, TYPE_LOGIT] = (rows[is_true, 3] > 0) == (sample.true_minutiae[mates[is_true], 3] == ENDING)
        yield values, targets


def get_mirror_permutation() -> np.ndarray:
    """Return the order of the features of a mirrored print."""
    patch, context, scalars = np.split(
        np.arange(features.FEATURE_COUNT), [features.CONTEXT_START, features.NEIGHBOR_START]
    )
    grids = (
        grid.reshape(-1, size, size) for grid, size in [(patch, features.PATCH_SIZE), (context, features.CONTEXT_SIZE)]
    )
    return np.concatenate([*(grid[:, ::-1].ravel() for grid in grids), scalars])


def compute_loss(outputs: torch.Tensor, targets: torch.Tensor) -> torch.Tensor:
    weights, targets = targets.isfinite() * targets[:, WEIGHT:], targets.nan_to_num()
    logit_losses = functional.binary_cross_entropy_with_logits(
        outputs[:, :ALONG_OFFSET], targets[:, :ALONG_OFFSET], reduction="none"
    )
    errors = (outputs[:, ALONG_OFFSET:] - targets[:, ALONG_OFFSET:WEIGHT]) / torch.tensor(CORRECTION_SCALES)
    losses = [logit_losses * torch.tensor([1, TYPE_WEIGHT]), CORRECTION_WEIGHT * (errors**2 + 0.1).sqrt()]
    return (torch.cat(losses, dim=1) * weights[:, :WEIGHT]).mean(0).sum()


def train_classifier(examples: Iterable[LabelledCandidates], epoch_count: int) -> torch.nn.Sequential:
    """Fit to the examples, half of them mirrored. The result takes features that are not standardized."""
    torch.manual_seed(0)
    inputs, targets = (torch.from_numpy(np.concatenate(part, dtype=np.float32)) for part in zip(*examples, strict=True))
    mirror, mirror_signs = torch.from_numpy(get_mirror_permutation()), torch.ones(WEIGHT)
    mirror_signs[[ACROSS_OFFSET, ROTATION]] = -1
    mean, deviation = ((values + values[mirror]) / 2 for values in (inputs.mean(0), inputs.std(0) + 1e-3))
    inputs = (inputs - mean) / deviation
    mirrored_inputs, scales = inputs[:, mirror], torch.tensor([1, 1, *CORRECTION_SCALES])

    layers = [torch.nn.Linear(*pair) for pair in itertools.pairwise([inputs.shape[1], *HIDDEN_WIDTHS, WEIGHT])]
    network = torch.nn.Sequential(*[module for layer in layers for module in (layer, torch.nn.ReLU())][:-1])
    step_count = epoch_count * len(inputs) // BATCH_SIZE
    optimizer = torch.optim.AdamW(network.parameters(), weight_decay=WEIGHT_DECAY, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, LEARNING_RATE, total_steps=step_count)
    for step in range(step_count):
        indices = torch.randint(len(inputs), (BATCH_SIZE,))
        outputs = network(mirrored_inputs[indices]) * mirror_signs if step % 2 else network(inputs[indices])
        optimizer.zero_grad()
        compute_loss(outputs * scales, targets[indices]).backward()
        optimizer.step()
        schedule.step()

    network.requires_grad_(False)
    layers[0].weight /= deviation
    layers[0].bias -= layers[0].weight @ mean
    layers[-1].weight *= scales[:, None]
    layers[-1].bias *= scales
    return network


def label_blocks(example: ridge_examples.Example, mask: np.ndarray | None) -> np.ndarray:
    """Return the reliability features and the label of every third foreground block."""
    pipeline = create_pipeline(example.image, mask)
    enhanced = pipeline.enhance_images(DEFAULT_METHOD, DEFAULT_QAP, None)[0]
    is_correct = ((enhanced < 128) == (example.ridges > 0)) & (example.weight > 0)
    agreement = ndimage.uniform_filter(is_correct.astype(np.float32), BLOCK_SIZE, origin=-BLOCK_SIZE // 2)
    labels = agreement[::BLOCK_SIZE, ::BLOCK_SIZE] >= MIN_BLOCK_AGREEMENT
    table = np.concatenate([compute_reliability_features(pipeline.field)[0], labels[None]])
    return table[:, pipeline.field.foreground_probability[0] > FOREGROUND_THRESHOLD].T[::3]


def fit_reliability(examples: Sequence[ridge_examples.Example]) -> np.ndarray:
    """Return the weights and the bias of a logistic regression, by Newton's method.

    The true masks add the unrecoverable regions that the segmentation excludes, but a user's mask may not.
    """
    table = np.concatenate([label_blocks(each, mask) for each in examples[::7] for mask in (None, each.weight > 0)])
    inputs, labels = np.column_stack([table[:, :-1], np.ones(len(table))]), table[:, -1]
    weights = np.zeros(inputs.shape[1])
    for _ in range(12):
        predicted = 1 / (1 + np.exp(-inputs @ weights))
        weights += np.linalg.solve((inputs.T * predicted * (1 - predicted)) @ inputs, inputs.T @ (labels - predicted))
    return weights


def save_model(network: torch.nn.Sequential, reliability_weights: np.ndarray) -> None:
    def round_values(values: Iterable[float]) -> list[float]:
        return [float(f"{value:.4g}") for value in values]

    layers = [torch.column_stack([layer.weight, layer.bias]).tolist() for layer in list(network)[::2]]
    content = {
        "reliability_weights": round_values(reliability_weights),
        "layers": [list(map(round_values, layer)) for layer in layers],
    }
    MODEL_PATH.write_text(json.dumps(content, separators=(",", ":")).replace("],", "],\n") + "\n", encoding="utf-8")


def fit_minutiae_model(examples: Sequence[ridge_examples.Example], minex: datasets.Dataset) -> None:
    labelled = list(label_examples(examples))
    first_network = train_classifier(labelled, REGISTRATION_EPOCHS)
    labelled += [*label_pairs(minex, first_network), *label_by_skeleton(first_network)]
    save_model(train_classifier(labelled, FINAL_EPOCHS), fit_reliability(examples))
