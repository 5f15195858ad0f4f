"""The speed figures of `headline.py`: wall-clock time per print, one print per call, warm, in alternating rounds."""

from collections.abc import Iterator, Sequence
from functools import partial
from statistics import geometric_mean
from typing import Any

import datasets
import numpy as np
from methods import Method, resolve_method
from timing import generate_image, measure_durations

PRINTS_PER_SET = 10
ROUND_COUNT = 3
SYNTHETIC_SHAPES = [(480, 640), (364, 328), (480, 300), (384, 288)]  # Those of the four FVC2004 sets.
METHODS_BY_PEER = {
    "pyfing": ["fpfilters.enhance", "estimated-dpi", "curved-gabor", "diffusion"],
    "pyfing-neural": ["fpfilters_nn.enhance", "fpfilters_nn.predict"],
    "afis-stft": ["stft"],
    "opencv": ["fixed-qap"],
    "leader": ["fpfilters.extract_minutiae", "fpfilters_nn.extract_minutiae"],
    "mindtct": ["fpfilters.extract_minutiae"],
    "nfiq2": ["fpfilters.assess"],
}


def generate_synthetic_sets() -> list[datasets.Dataset]:
    return [
        datasets.Dataset(f"{width}x{height}", [], [generate_image((height, width), seed) for seed in range(8)], [], 500)
        for height, width in SYNTHETIC_SHAPES
    ]


def measure_milliseconds(methods: Sequence[Method], dataset: datasets.Dataset) -> np.ndarray:
    """Return each method's mean time per print in its fastest round, on evenly spaced prints of `dataset`."""
    images = dataset.images[:: max(1, len(dataset.images) // PRINTS_PER_SET)][:PRINTS_PER_SET]

    def process_images(method: Method) -> None:
        for image in images:
            method(image, dataset.dpi)

    for method in methods:
        method(images[0], dataset.dpi)
    rounds = [
        [measure_durations(partial(process_images, method), 0, 1)[0] for method in methods] for _ in range(ROUND_COUNT)
    ]
    return 1000 * np.min(rounds, axis=0) / len(images)


def measure_speed_ratios(sets: Sequence[datasets.Dataset], peers: Sequence[str]) -> Iterator[dict[str, Any]]:
    """Yield a row per method and peer, with geometric means over `sets`."""
    for peer in peers:
        methods = list(map(resolve_method, [peer, *METHODS_BY_PEER[peer]]))
        peer_times, *method_times = np.transpose([measure_milliseconds(methods, dataset) for dataset in sets])
        for name, times in zip(METHODS_BY_PEER[peer], method_times, strict=True):
            ratios = peer_times / times
            yield {
                "Method": name,
                "ms": geometric_mean(times),
                "Peer": peer,
                "Peer, ms": geometric_mean(peer_times),
                "Times as fast": geometric_mean(ratios),
                "Range over the sets": f"{ratios.min():.1f} to {ratios.max():.1f}",
            }
