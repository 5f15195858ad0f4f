"""Degraded prints with known ridges, to which the ridge field, the filters and the minutia classifier are fitted.

Synthetic prints have true ridges. The ridges of MINEX prints are model-labelled: RidgeNet predicts them from the print
before it is degraded. Lengths are in pixels at 500 dpi.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from scipy import ndimage
from segmentation_examples import render_saturated_print

import fpfilters_nn
from fpfilters.imaging.gaussian import gaussian_blur, normalized_gaussian_blur
from fpfilters.minutiae.candidates import Candidates, find_candidates
from fpfilters.ridges.grids import BLOCK_SIZE, DOWNSAMPLING_FACTOR, HALF_RES_GAIN, downsample_by_2
from fpfilters.ridges.prefilter import compute_gradient_moments
from fpfilters.synthetic import KINDS, SyntheticPrint, degrade, make_print
from fpfilters.synthetic.texture import generate_blobs, generate_noise, sample_log_uniform

SHAPE = (288, 256)
CAPACITY = 1024
"""Minutia candidates per image."""
SMOOTHING_SIGMA = 4.0
"""It averages over a ridge and a valley."""
LABEL_WEIGHT_RAMP = (65.0, 95.0)
"""Standard deviation of RidgeNet's output, in gray levels, at label weights 0 and 1."""
KIND_PROBABILITIES = {"dry": 0.26, "wet": 0.24, "saturated": 0.14, "scarred": 0.12, "dirty": 0.12, "inked": 0.06}
KIND_PROBABILITIES["latent"] = 1 - sum(KIND_PROBABILITIES.values())


class Finger(NamedTuple):
    """Four (H, W) float32 maps."""

    image: np.ndarray
    relief: np.ndarray
    """The skin height for `degrade`. That of a real finger has its pores and creases."""
    ridges: np.ndarray
    """About 1 on a ridge and -1 in a valley."""
    weight: np.ndarray
    """From 0 where `ridges` is unknown to 1."""


class Example(NamedTuple):
    image: np.ndarray
    ridges: np.ndarray
    weight: np.ndarray


class Truth(NamedTuple):
    """What the stages should compute for a stack of examples."""

    signal: np.ndarray
    field: np.ndarray
    weight: np.ndarray
    """Block map."""
    minutiae: list[np.ndarray]
    """As from `list_candidates`, also where `weight` is 0."""


def standardize_locally(image: np.ndarray, noise_energy: float) -> tuple[np.ndarray, np.ndarray]:
    """Return the darkness of `image`, scaled to a local amplitude of 1, and its local standard deviation."""
    darkness = ndimage.gaussian_filter(image.astype(np.float32), SMOOTHING_SIGMA, truncate=3) - image
    energy = ndimage.gaussian_filter(darkness**2, SMOOTHING_SIGMA, truncate=3)
    return darkness / np.sqrt(2 * energy + noise_energy), np.sqrt(energy)


def label_real_print(image: np.ndarray) -> Finger:
    enhanced = fpfilters_nn.enhance(image, model="ridgenet", dpi=500, light_ridges=False)
    ridges, deviation = standardize_locally(enhanced, 2000)
    weight = np.interp(deviation, LABEL_WEIGHT_RAMP, (0, 1)).astype(np.float32)
    return Finger(image.astype(np.float32), (standardize_locally(image, 4)[0] + ridges) / 2, ridges, weight)


def make_synthetic_finger(seed: int) -> Finger:
    finger = make_print(seed=seed, impression=1)
    return Finger(finger.image.astype(np.float32), finger.relief, finger.relief, finger.mask.astype(np.float32))


def warp_finger(rng: np.random.Generator, finger: Finger) -> Finger:
    """Crop a window of SHAPE, with a random rotation, reflection, scale and shear."""
    angle, scale = rng.choice([rng.normal(0, 0.4), rng.uniform(0, 2 * np.pi)]), np.exp(rng.normal(0, 0.14))
    matrix = np.array([[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]]) * [1, rng.choice([-1, 1])]
    matrix = scale * matrix @ (np.eye(2) + rng.normal(0, 0.06, (2, 2)))
    center = np.array(ndimage.center_of_mass(finger.weight + 1e-3)) + rng.normal(0, 30, 2)
    offset, paper = center - matrix @ SHAPE / 2, np.percentile(finger.image, 95)
    return Finger(
        *(
            ndimage.affine_transform(plane, matrix, offset, SHAPE, order=1, cval=fill)
            for plane, fill in zip(finger, (paper, 0, 0, 0), strict=True)
        )
    )


def degrade_finger(rng: np.random.Generator, finger: Finger) -> Example:
    y, x = np.indices(SHAPE) - (np.divide(SHAPE, 2) + rng.normal(0, 30, 2))[:, None, None]
    radius = np.hypot(y / rng.uniform(110, 260), x / rng.uniform(90, 220)) + 0.04 * generate_noise(rng, SHAPE, 16)
    mask = (ndimage.uniform_filter(finger.weight, 21) > 0.3) & (radius < 1)
    kind = rng.choice(list(KIND_PROBABILITIES), p=list(KIND_PROBABILITIES.values()))
    if kind in KINDS:
        unknown = np.zeros(SHAPE, np.float32)
        image = degrade(SyntheticPrint(finger.relief, mask, unknown, unknown), kind, seed=int(rng.integers(2**62)))
    else:
        image = render_saturated_print(rng, finger.relief, mask).clip(0, 255).astype(np.uint8)
    return Example(image, finger.ridges, finger.weight * mask)


def vary_example(rng: np.random.Generator, example: Example) -> Example:
    """Sometimes saturate the dark or the light gray levels of a region, or replace a patch by noise."""
    image, choice = example.image / np.float32(255), rng.random()
    if choice < 0.3:
        exponent = np.exp(rng.choice([1, 1, -0.7]) * (rng.uniform(0.3, 1.1) + 0.3 * generate_noise(rng, SHAPE, 40)))
        paper = np.percentile(image, 97) + 0.01
        image = 0.05 + 0.95 * paper * (image / paper) ** exponent + rng.uniform(0, 0.01) * rng.normal(size=SHAPE)
    elif choice < 0.4:
        noise = image.mean() + rng.uniform(0.2, 1.5) * image.std() * generate_noise(rng, SHAPE, rng.uniform(0.3, 2.5))
        image += generate_blobs(rng, SHAPE, 25, 1.1) * (noise - image)
    return example._replace(image=np.rint(255 * image.clip(0, 1)).astype(np.uint8))


def generate_examples(fingers: Sequence[Finger], copy_count: int, seed: int) -> Iterator[Example]:
    """Yield `copy_count` examples of each finger. The first is not degraded."""
    rng = np.random.default_rng(seed)
    for finger in fingers:
        for index in range(copy_count):
            warped = warp_finger(rng, finger)
            clean = Example(warped.image.astype(np.uint8), *warped[2:])
            yield vary_example(rng, degrade_finger(rng, warped) if index else clean)


def generate_sinusoids(count: int) -> Iterator[Example]:
    """Yield plane waves, half of them with ideal minutiae. They keep the estimates exact for all periods."""
    rng, (y, x) = np.random.default_rng(0), np.indices(SHAPE, np.float32)
    for index in range(count):
        angle = rng.choice([0, np.pi / 2, *rng.uniform(0, np.pi, 6)])
        phase = 2 * np.pi / sample_log_uniform(rng, 5.5, 17) * (x * np.cos(angle) + y * np.sin(angle))
        for row, column in np.ndindex(3 * (index % 2), 4):
            center_y, center_x = rng.uniform(20, 44, 2) + np.multiply([row, column], [96, 64])
            phase += (-1) ** (row + column) * np.arctan2(y - center_y, x - center_x)
        ridges = np.cos(phase, dtype=np.float32)
        image = 128 - rng.uniform(8, 100) * (ridges + rng.choice([0, 0, rng.uniform(0, 1)]) * rng.normal(size=SHAPE))
        yield Example(image.clip(0, 255).astype(np.uint8), ridges, np.ones(SHAPE, np.float32))


def list_candidates(candidates: Candidates) -> list[np.ndarray]:
    """Return (M, 4) for each image: x and y in pixels, direction and polarity."""
    rows = []
    for table, count in zip(candidates.table, candidates.counts, strict=True):
        y, x, dy, dx, polarity, _ = table[:, : int(count)].astype(float)
        x, y = (DOWNSAMPLING_FACTOR * (values + 0.5) - 0.5 for values in (x, y))
        rows.append(np.column_stack([x, y, np.arctan2(dy, dx), polarity]))
    return rows


def compute_truth(examples: Sequence[Example]) -> Truth:
    # The blur removes the harmonics of ridges with sharp edges, which would bias the wavenumber and add singularities.
    signal = gaussian_blur(downsample_by_2(np.stack([-example.ridges for example in examples])), 0.6)
    signal *= 1.35 / HALF_RES_GAIN
    moments = compute_gradient_moments(signal)
    vector, energies = normalized_gaussian_blur(moments.orientations, 0.45), normalized_gaussian_blur(moments[1], 0.9)
    wavenumber = np.arccos((1 - 0.5 * energies[:, 1:] / (energies[:, :1] + 1e-9)).clip(-0.9, 0.9))
    field = np.concatenate([vector / (np.linalg.norm(vector, axis=1, keepdims=True) + 1e-6), wavenumber], axis=1)
    weight = np.stack([example.weight for example in examples])
    weight = weight.reshape(len(weight), SHAPE[0] // BLOCK_SIZE, BLOCK_SIZE, -1, BLOCK_SIZE).min((2, 4))
    minutiae = list_candidates(find_candidates(signal, field, np.ones_like(weight), CAPACITY))
    return Truth(signal, field, weight, minutiae)
