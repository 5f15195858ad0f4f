"""Time the pretrained networks, their uncertainty estimates and a training step.

python benchmarks/network_speed.py
"""

from collections.abc import Callable

import numpy as np
import torch
from timing import measure_min_seconds

import fpfilters_nn
from fpfilters.synthetic import degrade, make_print
from fpfilters_nn.inference.tiling import to_network_input
from fpfilters_nn.training.dataset import CHUNK_AREA, ChunkDataset
from fpfilters_nn.training.replay import decode_examples
from fpfilters_nn.training.trainers import create_trainer


def measure_milliseconds(calls: dict[str, Callable[[], object]], rounds: int) -> dict[str, float]:
    """Return the minimum time of each call over `rounds` interleaved rounds."""
    times = [[measure_min_seconds(call, 0) for call in calls.values()] for _ in range(rounds)]
    return dict(zip(calls, 1000 * np.min(times, axis=0), strict=True))


def print_timings(calls: dict[str, Callable[[], object]], rounds: int = 10) -> None:
    times = measure_milliseconds(calls, rounds)
    for name, milliseconds in times.items():
        print(f"{name:44}{milliseconds:9.1f} ms{milliseconds / next(iter(times.values())):7.2f}x")
    print()


def time_training() -> None:
    recipe = fpfilters_nn.Recipe()
    dataset = ChunkDataset(patch_size=recipe.patch, seed=recipe.seed)
    trainer = create_trainer(fpfilters_nn.build(recipe.network)).train()
    batch = decode_examples(dataset[0][1][: recipe.batch])
    print_timings(
        {"training step": lambda: trainer.run_step(batch), f"generating {CHUNK_AREA} patches": lambda: dataset[0]}
    )


@torch.no_grad()
def time_inference() -> None:
    image = degrade(make_print((480, 640), seed=1), "dry", seed=1)
    images = to_network_input(torch.from_numpy(image)[None])
    print(f"640 x 480, {torch.get_num_threads()} threads\n")

    print_timings(
        {
            "enhance": lambda: fpfilters_nn.enhance(image, dpi=500),
            "enhance, dpi=None": lambda: fpfilters_nn.enhance(image),
            "predict": lambda: fpfilters_nn.predict(image, dpi=500),
            "extract_minutiae": lambda: fpfilters_nn.extract_minutiae(image, dpi=500),
            "enhance, ridgenet": lambda: fpfilters_nn.enhance(image, dpi=500, model="ridgenet"),
        }
    )
    large = np.tile(image, (4, 4))
    print_timings(
        {
            "enhance, 16 prints": lambda: fpfilters_nn.enhance([image] * 16, dpi=500),
            "enhance, 16 times the area": lambda: fpfilters_nn.enhance(large, dpi=500),
        },
        rounds=2,
    )
    for names in (("fp-e-gan", "du-gan"), ("deconvnet", "du-deconvnet"), ("runet", "du-runet")):
        modules = {f"{name}, full width, 256 x 256": fpfilters_nn.build(name).module.eval() for name in names}
        print_timings(
            {name: lambda module=module: module(images[..., :256, :256]) for name, module in modules.items()}, 3
        )


if __name__ == "__main__":
    time_inference()
    time_training()
