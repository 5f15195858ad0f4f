"""Tests of the example generator and the replay buffer."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from fpfilters_nn import Recipe
from fpfilters_nn.training.dataset import CHUNK_AREA, PATCH_COUNTS, ChunkDataset
from fpfilters_nn.training.examples import CHANNEL_COUNT, LabeledPrint, encode_example, make_real_example
from fpfilters_nn.training.replay import apply_random_symmetry, decode_examples, generate_batches


def compute_orientation_agreement(examples):
    """Return, per example, the mean cosine of twice the angle between the orientation label and the ridges."""
    batch = decode_examples(examples)
    dy, dx = torch.gradient(batch.ridges[:, 0], dim=(1, 2))
    doubled_gradient = torch.stack([dx**2 - dy**2, 2 * dx * dy], dim=1)
    return -(doubled_gradient * batch.orientation).sum((1, 2, 3)) / (dx**2 + dy**2).sum((1, 2))


def test_encoding_round_trips_within_one_quantization_step(finger, image):
    batch = decode_examples(torch.from_numpy(encode_example(image, finger, 0.25))[None])
    np.testing.assert_allclose(batch.image[0, 0], image / 127.5 - 1, atol=1e-6)
    np.testing.assert_array_equal(batch.mask[0, 0], finger.mask)
    np.testing.assert_allclose(batch.orientation[0, 1], np.sin(2 * finger.orientation), atol=1 / 255 + 1e-6)
    np.testing.assert_allclose(batch.label_weight, 0.25, atol=1 / 255)
    assert np.mean((batch.target_image[0, 0].numpy() < 0) == finger.ridges) > 0.999


def test_symmetries_keep_the_orientation_along_the_ridges():
    examples = ChunkDataset(patch_size=64, seed=0)[0][1]
    results = [apply_random_symmetry(np.random.default_rng(seed), examples) for seed in range(32)]
    assert len({result.numpy().tobytes() for result in results}) == 8
    assert min(compute_orientation_agreement(result).min() for result in results) > 0.6


def test_rotated_real_examples_keep_the_orientation_along_the_ridges(finger):
    labeled = LabeledPrint(finger.image, finger, finger.relief, np.ones(finger.mask.shape, np.float32))
    examples = [make_real_example(np.random.default_rng(seed), [labeled], 64) for seed in range(12)]
    assert compute_orientation_agreement(torch.from_numpy(np.stack(examples))).min() > 0.7


def test_batches_do_not_depend_on_the_first_step_or_the_worker_count():
    # The buffer holds 2 chunks and the run generates 4, so it wraps around.
    recipe = Recipe(steps=24, batch=4, patch=32, buffer_size=2 * CHUNK_AREA)
    expected = list(generate_batches(recipe, 0, "cpu", workers=0))
    assert {tuple(batch.shape) for batch in expected} == {(4, CHANNEL_COUNT, 32, 32), (1, CHANNEL_COUNT, 64, 64)}
    torch.testing.assert_close(list(generate_batches(recipe, 10, "cpu", workers=1)), expected[10:], rtol=0, atol=0)


@pytest.mark.parametrize(("reuse", "expected_chunk_count"), [(1, 16 + 60), (4, 16 + 15)])
def test_reuse_sets_the_generation_rate_and_old_chunks_expire(reuse, expected_chunk_count, monkeypatch):
    generated = []

    def make_constant_chunk(dataset, index):
        generated.append(index)
        return {
            scale: torch.full((count, CHANNEL_COUNT, 32 * scale, 32 * scale), index, dtype=torch.uint8)
            for scale, count in PATCH_COUNTS.items()
        }

    monkeypatch.setattr(ChunkDataset, "__getitem__", make_constant_chunk)
    recipe = replace(Recipe(steps=61, batch=CHUNK_AREA, patch=32), reuse=reuse, buffer_size=3 * CHUNK_AREA)
    *_, last_batch = generate_batches(recipe, 0, "cpu", workers=0)
    assert generated == list(range(16 - 3, expected_chunk_count))
    assert set(last_batch[:, -1].flatten().tolist()) == set(generated[-3:])
