"""Check and time the GPU path: parity with the CPU, then one print, resident batches and batches with transfers.

It needs no installation: PYTHONPATH=. python benchmarks/gpu.py --all
With --rehearse the same steps run on the CPU, where only the launch and byte counts are meaningful.
"""

import argparse
import importlib
import importlib.util
import json
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from report import describe_hardware, format_markdown_table
from timing import count_traffic, create_cold_environment, generate_stack, measure_durations

import fpfilters
from fpfilters.backend import to_host

MIN_AGREEMENT_PERCENT = 99.9
BATCH_SIZES = (16, 64, 256, 1000)
WARM_UP_CALLS = 4
"""More than `replay.MIN_CALL_COUNT`."""

FIRST_CALL_SCRIPT = """
import time
start = time.perf_counter()
import numpy, fpfilters
fpfilters.enhance(numpy.zeros((480, 640), numpy.uint8), dpi=500, device="cuda")
print(time.perf_counter() - start)
"""
# Without CuPy's memory pool, each array is an allocation of its own, whose bounds the sanitizer knows.
SANITIZER_SCRIPT = """
import cupy, fpfilters
from fpfilters.synthetic import degrade, make_print
cupy.cuda.set_allocator(None)
image = cupy.asarray(degrade(make_print((203, 171), seed=0), "dirty", seed=0))
for method in (*fpfilters.METHODS, "gabor", "gabor"):
    fpfilters.enhance(image, method=method, dpi=500).get()
fpfilters.assess(image, dpi=700), fpfilters.quality_features(image)
"""


def list_functions() -> dict[str, Callable[..., Any]]:
    functions: dict[str, Callable[..., Any]] = {
        "enhance": partial(fpfilters.enhance, dpi=500),
        "enhance, dpi=None": fpfilters.enhance,
        **{
            f"{name}, no QAP": partial(fpfilters.enhance, method=name, qap=False, dpi=500) for name in fpfilters.METHODS
        },
        "qap, fixed": partial(fpfilters.qap, radius=2.0, amount=1.0, dpi=500),
        "segment": partial(fpfilters.segment, dpi=500),
    }
    if importlib.util.find_spec("torch") and importlib.util.find_spec("safetensors"):
        functions["network"] = partial(importlib.import_module("fpfilters_nn").enhance, dpi=500)
    return functions


def compute_agreement_percent(result: np.ndarray, expected: np.ndarray) -> float:
    """Return the percentage of pixels that are within one gray level or, in a mask, equal."""
    tolerance = 0 if expected.dtype == bool else 1
    return 100 * float(np.mean(np.abs(result.astype(int) - expected) <= tolerance))


def run_sanitizers() -> bool:
    """Return whether compute-sanitizer finds no invalid access and no read of uninitialized memory."""
    script = [sys.executable, "-c", SANITIZER_SCRIPT]
    subprocess.run(script, check=True)  # Compiles outside the sanitizer.
    sanitizer = ["compute-sanitizer", "--error-exitcode=1", "--print-limit=5", "--tool"]
    processes = [subprocess.Popen([*sanitizer, tool, *script]) for tool in ("memcheck", "initcheck", "synccheck")]
    return not any([process.wait() for process in processes])  # noqa: C419 (waits for all)


def measure_first_calls() -> dict[str, float]:
    """Return the seconds to the first result of a new process, with an empty cache and then with a filled one."""
    with tempfile.TemporaryDirectory() as directory:
        environment = create_cold_environment(Path(directory))
        command = [sys.executable, "-P", "-c", FIRST_CALL_SCRIPT]
        return {cache: float(subprocess.check_output(command, env=environment)) for cache in ("empty", "filled")}


class Benchmark:
    def __init__(self, images: np.ndarray, is_rehearsal: bool) -> None:
        self.images, self.is_rehearsal = images, is_rehearsal
        self.xp = np if is_rehearsal else importlib.import_module("cupy")

    def describe_device(self) -> str:
        if self.is_rehearsal:
            return f"rehearsal on {describe_hardware()}"
        return self.xp.cuda.runtime.getDeviceProperties(0)["name"].decode()

    def measure_seconds(self, function: Callable[..., Any], count: int, with_transfers: bool) -> float:
        """Return the median wall time of a call on `count` images, including the wait for its result."""
        batch = self.images[np.arange(count) % len(self.images)]
        batch, device = (batch, "cuda") if with_transfers and not self.is_rehearsal else (self.xp.asarray(batch), None)

        def call_and_synchronize() -> None:
            function(batch, device=device)
            if not self.is_rehearsal:
                self.xp.cuda.get_current_stream().synchronize()

        if self.is_rehearsal:
            return min(measure_durations(call_and_synchronize, 0, 1))
        measure_durations(call_and_synchronize, 0, WARM_UP_CALLS)
        return statistics.median(measure_durations(call_and_synchronize, 0.2, 5))

    def measure_function(self, name: str, function: Callable[..., Any]) -> dict[str, Any]:
        is_network = name == "network"
        sample, count = self.images[: 8 if is_network else None], 4 if self.is_rehearsal else 64 if is_network else 1000
        # The network's launches are torch's, and without dpi the launches depend on the image.
        traffic = None if is_network or "None" in name else count_traffic(partial(function, self.images[0]))
        return {
            "function": name,
            "agreement, %": round(
                compute_agreement_percent(to_host(function(self.xp.asarray(sample))), function(sample)), 4
            ),
            "launches": traffic and traffic.launch_count,
            "MB per print": traffic and traffic.byte_count / 1e6,
            "one print, ms": 1e3 * self.measure_seconds(function, 1, False),
            "resident, prints/s": round(count / self.measure_seconds(function, count, False)),
            "with transfers, prints/s": round(count / self.measure_seconds(function, count, True)),
        }

    def measure_batch_size(self, count: int) -> dict[str, Any]:
        enhance = partial(fpfilters.enhance, dpi=500)
        return {
            "batch size": count,
            "resident, prints/s": round(count / self.measure_seconds(enhance, count, False)),
            "with transfers, prints/s": round(count / self.measure_seconds(enhance, count, True)),
        }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("-o", "--output", type=Path, default=Path("out/suite"))
    parser.add_argument("--prints", type=Path, help="a directory of 500 dpi prints of one size; default: synthetic")
    parser.add_argument("--rehearse", action="store_true")
    parser.add_argument("--all", action="store_true", help="also time the first call, and run the tests and sanitizers")
    args = parser.parse_args()
    results: dict[str, Any] = {}
    checks = {}
    if args.all:
        results["first call by cache state, s"] = measure_first_calls()
        checks["pytest"] = not subprocess.call([sys.executable, "-m", "pytest", "-q", "-m", "gpu", "-n", "8", "tests"])
        checks["compute-sanitizer"] = run_sanitizers()

    paths = sorted(args.prints.iterdir()) if args.prints else []
    benchmark = Benchmark(np.stack(list(map(fpfilters.imread, paths))) if paths else generate_stack(4), args.rehearse)
    tables = {
        "functions": [benchmark.measure_function(*item) for item in list_functions().items()],
        "batches": [benchmark.measure_batch_size(count) for count in ((1, 2) if args.rehearse else (1, *BATCH_SIZES))],
    }
    checks |= {row["function"]: row["agreement, %"] >= MIN_AGREEMENT_PERCENT for row in tables["functions"]}
    results |= {"device": benchmark.describe_device(), "failed": [name for name in checks if not checks[name]]}
    args.output.mkdir(parents=True, exist_ok=True)
    (args.output / "gpu.json").write_text(json.dumps(results | tables, indent=1))
    for rows in tables.values():
        print(format_markdown_table(list(rows[0]), [list(row.values()) for row in rows]), end="\n\n")
    print(json.dumps(results))
    sys.exit(bool(results["failed"]))


if __name__ == "__main__":
    main()
