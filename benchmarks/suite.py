"""Time every public function against its fastest baseline and its roofline bound. Writes JSON, a table and a plot."""

import argparse
import json
import multiprocessing
import os
import subprocess
import sys
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from typing import Any

import baselines
import numpy as np
import torch
from matplotlib.figure import Figure
from report import describe_hardware, format_markdown_table
from timing import (
    TYPICAL_SHAPE,
    benchmark_commands,
    generate_image,
    generate_stack,
    measure_min_seconds,
    measure_peak_bytes,
)
from torch.utils.flop_counter import FlopCounterMode

import fpfilters
import fpfilters_nn

SIZES = [(96, 96), (300, 300), TYPICAL_SHAPE, (1920, 2560), (4000, 6000)]
BATCH_SIZE = 64
MAX_BASELINE_SECONDS = 4.0
"""A baseline is skipped if its time, extrapolated from the previous size, would exceed this."""


@dataclass(frozen=True)
class Case:
    function: Callable[..., Any]
    baseline_functions: tuple[Callable[[np.ndarray], Any], ...]
    multiply_adds: float | None
    """Estimate per pixel, from the taps of the filters and transforms, for an image that is 40% foreground.
    None means the count of one forward pass of the network."""
    output_bytes_per_pixel: float


def bind_500_dpi(function: Callable[..., Any], **options: Any) -> Callable[..., Any]:
    return partial(function, dpi=500, **options)


# Multiply-adds per pixel of the shared stages: ridge field estimation, rendering and preprocessing.
FIELD, RENDERING, QAP = 130, 25, 25


@cache
def count_network_multiply_adds() -> float:
    image = generate_image(TYPICAL_SHAPE)
    fpfilters_nn.warm_up()
    with FlopCounterMode(display=False) as counter:
        fpfilters_nn.enhance(image, dpi=500)
    return counter.get_total_flops() / 2 / image.size


def read_all_fields(image: Any) -> tuple[Any, ...]:
    analysis = fpfilters.analyze(image, dpi=500)
    return analysis.enhanced, analysis.assessment, analysis.mask, analysis.orientation, analysis.period


PYFING, PYFING_NEURAL = (baselines.enhance_with_pyfing,), (baselines.enhance_with_pyfing_neural,)
STFT, NFIQ2 = (baselines.enhance_with_afis_stft,), (baselines.assess_with_nfiq2,)
PREPROCESSORS = (baselines.preprocess_with_opencv, baselines.preprocess_with_skimage)
CASES = {
    "enhance": Case(bind_500_dpi(fpfilters.enhance), PYFING, FIELD + RENDERING + 15, 1),
    "enhance, dpi=None": Case(fpfilters.enhance, PYFING, FIELD + RENDERING + 20, 1),
    "enhance, qap=True": Case(bind_500_dpi(fpfilters.enhance, qap=True), PYFING, FIELD + RENDERING + QAP + 15, 1),
    "curved-gabor": Case(bind_500_dpi(fpfilters.enhance, method="curved-gabor"), PYFING, FIELD + RENDERING + 10, 1),
    "diffusion": Case(bind_500_dpi(fpfilters.enhance, method="diffusion"), PYFING, FIELD + RENDERING + 35, 1),
    "stft": Case(bind_500_dpi(fpfilters.enhance, method="stft"), STFT, FIELD + RENDERING + 25, 1),
    "analyze": Case(read_all_fields, PYFING, FIELD + RENDERING + 35, 10),
    "qap, fixed": Case(bind_500_dpi(fpfilters.qap, radius=2.0, amount=1.0), PREPROCESSORS, QAP, 1),
    "qap, adaptive": Case(bind_500_dpi(fpfilters.qap), (), FIELD + QAP, 1),
    "segment": Case(bind_500_dpi(fpfilters.segment), (baselines.segment_with_pyfing,), FIELD + 4, 1),
    "ridge_orientation": Case(
        bind_500_dpi(fpfilters.ridge_orientation), (baselines.estimate_orientation_with_pyfing,), FIELD + 8, 4
    ),
    "ridge_period": Case(bind_500_dpi(fpfilters.ridge_period), (baselines.estimate_period_with_pyfing,), FIELD + 4, 4),
    "assess": Case(bind_500_dpi(fpfilters.assess), NFIQ2, FIELD, 0),
    "quality_features": Case(bind_500_dpi(fpfilters.quality_features), NFIQ2, FIELD + 600, 0),
    "quality_maps": Case(bind_500_dpi(fpfilters.quality_maps), NFIQ2, FIELD + 570, 1),
    "network": Case(bind_500_dpi(fpfilters_nn.enhance), PYFING_NEURAL, None, 1),
    "network, predict": Case(bind_500_dpi(fpfilters_nn.predict), PYFING_NEURAL, None, 10),
}


def measure_peak_rates() -> tuple[float, float]:
    """Return the memory bandwidth in bytes per second and the peak multiply-adds per second, on all cores."""
    source, target = torch.ones(1 << 24), torch.empty(1 << 24)
    # A wide convolution, because torch's matrix product reaches a lower rate on some processors.
    planes, weights = (
        torch.ones(shape).contiguous(memory_format=torch.channels_last)
        for shape in ((1, 128, 96, 96), (128, 128, 3, 3))
    )
    convolution_seconds = measure_min_seconds(lambda: torch.conv2d(planes, weights, padding=1))
    copy_seconds = measure_min_seconds(lambda: target.copy_(source))
    return 2 * source.nbytes / copy_seconds, 96 * 96 * weights.numel() / convolution_seconds


def _measure_warm_peak_bytes(name: str, image: np.ndarray) -> int:
    CASES[name].function(image)
    return measure_peak_bytes(partial(CASES[name].function, image))


def measure_isolated_peak_bytes(name: str, image: np.ndarray) -> int:
    """Return the peak memory in a new process, because free heap blocks from other cases would hide fragmentation."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["torch", "matplotlib.figure"])
    with ProcessPoolExecutor(1, context) as pool:
        return pool.submit(_measure_warm_peak_bytes, name, image).result()


def benchmark_sizes(sizes: list[tuple[int, int]]) -> Iterator[dict[str, Any]]:
    bandwidth, multiply_add_rate = measure_peak_rates()
    seconds_per_pixel: dict[Any, float] = {}
    for shape in sizes:
        image, baseline_seconds = generate_image(shape), {}
        for name, case in CASES.items():
            for baseline in case.baseline_functions:
                expected_seconds = seconds_per_pixel.get(baseline, 0) * image.size
                if baseline not in baseline_seconds and expected_seconds < MAX_BASELINE_SECONDS:
                    baseline_seconds[baseline] = measure_min_seconds(partial(baseline, image))
                    seconds_per_pixel[baseline] = baseline_seconds[baseline] / image.size
            timed_baselines = baseline_seconds.keys() & case.baseline_functions
            fastest = min(timed_baselines, key=baseline_seconds.get, default=None)
            memory_seconds = (1 + case.output_bytes_per_pixel) / bandwidth
            compute_seconds = (case.multiply_adds or count_network_multiply_adds()) / multiply_add_rate
            yield {
                "case": name,
                "size": f"{shape[1]}x{shape[0]}",
                "pixels": image.size,
                "ms": 1e3 * measure_min_seconds(partial(case.function, image)),
                "baseline": fastest and fastest.__name__,
                "baseline_ms": fastest and 1e3 * baseline_seconds[fastest],
                "roofline_ms": 1e3 * image.size * max(memory_seconds, compute_seconds),
                "peak_bytes_per_pixel": measure_isolated_peak_bytes(name, image) / image.size,
            }


def benchmark_interfaces() -> Iterator[dict[str, Any]]:
    """Yield each case's milliseconds per 640 x 480 print, for each input type and thread count."""
    for name, case in CASES.items():
        stack, row = generate_stack(8 if "network" in name else BATCH_SIZE), {"case": name}
        for threads, suffix in ((1, ", one thread"), (os.cpu_count(), "")):
            fpfilters.set_threads(threads)
            torch.set_num_threads(threads)
            call_singly = partial(lambda *args: list(map(*args)), case.function, stack[:8])
            row["single" + suffix] = 1e3 * measure_min_seconds(call_singly) / 8
            row["stack" + suffix] = 1e3 * measure_min_seconds(partial(case.function, stack), 0.4) / len(stack)
        for input_type, value in {
            "list": list(stack),
            "float32": stack / np.float32(255),
            "torch": torch.from_numpy(stack),
        }.items():
            row[input_type] = 1e3 * measure_min_seconds(partial(case.function, value)) / len(stack)
        yield row


def plot_times(rows: list[dict[str, Any]], path: Path) -> None:
    figure = Figure(figsize=(14, 8), layout="constrained")
    labels = {"ms": "fpfilters", "baseline_ms": "fastest baseline", "roofline_ms": "roofline bound"}
    for plot_index, name in enumerate(CASES, 1):
        axes = figure.add_subplot(3, 6, plot_index, title=name, xscale="log", yscale="log")
        for column, label in labels.items():
            points = [(row["pixels"], row[column]) for row in rows if row["case"] == name and row[column]]
            axes.plot(*np.reshape(points, (-1, 2)).T, "o-", label=label)
    figure.legend(*axes.get_legend_handles_labels(), loc="lower right")
    figure.suptitle(f"Milliseconds against pixels: {describe_hardware()}")
    figure.savefig(path)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("-o", "--output", type=Path, default=Path("out/suite"))
    parser.add_argument(
        "--parts", nargs="+", choices=["sizes", "interfaces", "shell"], default=["sizes", "interfaces", "shell"]
    )
    parser.add_argument("--largest", type=float, default=24, help="megapixels")
    args = parser.parse_args()
    args.output.mkdir(parents=True, exist_ok=True)
    sizes = [shape for shape in SIZES if shape[0] * shape[1] <= 1e6 * args.largest]
    parts = {"sizes": partial(benchmark_sizes, sizes), "interfaces": benchmark_interfaces, "shell": benchmark_commands}
    results = {name: list(parts[name]()) for name in args.parts}
    tables = [format_markdown_table(list(rows[0]), [list(row.values()) for row in rows]) for rows in results.values()]
    (args.output / "suite.json").write_text(json.dumps({"hardware": describe_hardware()} | results, indent=1))
    (args.output / "suite.md").write_text(text := "\n\n".join([describe_hardware(), *tables]) + "\n")
    print(text)
    if "sizes" in results:
        plot_times(results["sizes"], args.output / "suite.png")
    if torch.cuda.is_available():
        subprocess.run([sys.executable, Path(__file__).with_name("gpu.py"), "-o", args.output], check=True)


if __name__ == "__main__":
    main()
