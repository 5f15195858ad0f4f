"""Inputs, timers and counters for the speed benchmarks."""

import ctypes
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

import fpfilters
from fpfilters.arithmetic import ceil_divide
from fpfilters.backend.kernel import record_launches
from fpfilters.synthetic import degrade, make_print

TYPICAL_SHAPE = (480, 640)


@cache
def generate_image(shape: tuple[int, int], seed: int = 0) -> np.ndarray:
    """Return a degraded synthetic print. Larger images are tiled, so that their foreground fraction is the same."""
    if shape[0] * shape[1] > TYPICAL_SHAPE[0] * TYPICAL_SHAPE[1]:
        repeats = list(map(ceil_divide, shape, TYPICAL_SHAPE))
        return np.tile(generate_image(TYPICAL_SHAPE, seed), repeats)[: shape[0], : shape[1]].copy()
    return degrade(make_print(shape, seed=seed), ("dry", "wet", "dirty", "scarred")[seed % 4], seed=seed)


def generate_stack(count: int, shape: tuple[int, int] = TYPICAL_SHAPE) -> np.ndarray:
    return np.stack([generate_image(shape, index % 8) for index in range(count)])


def measure_durations(call: Callable[[], Any], budget: float, min_count: int) -> list[float]:
    """Return the seconds of each of at least `min_count` calls, repeated until they add up to `budget` seconds."""
    durations: list[float] = []
    while len(durations) < min_count or sum(durations) < budget:
        start = time.perf_counter()
        call()
        durations.append(time.perf_counter() - start)
    return durations


def measure_min_seconds(call: Callable[[], Any], budget: float = 0.15) -> float:
    call()  # It may compile, which would use up the budget before a call is replayed.
    return min(measure_durations(call, budget, min_count=1))


def create_cold_environment(directory: Path) -> dict[str, str]:
    """Return environment variables under which a process in `directory` finds no compiled kernels."""
    shutil.copytree(Path(fpfilters.__file__).parent, directory / "fpfilters", ignore=shutil.ignore_patterns("kernels"))
    python_path = os.pathsep.join([str(directory), *filter(None, [os.environ.get("PYTHONPATH")])])
    cache = str(directory / "cache")
    return os.environ | {"PYTHONPATH": python_path, "NUMBA_CACHE_DIR": cache, "XDG_CACHE_HOME": cache}


def benchmark_commands() -> Iterator[dict[str, Any]]:
    with tempfile.TemporaryDirectory() as temporary_path:
        directory = Path(temporary_path)
        (directory / "prints").mkdir()
        for index, image in enumerate(generate_stack(200)):
            Image.fromarray(image).save(directory / "prints" / f"{index}.png", compress_level=1)
        first = ["-c", "import fpfilters; fpfilters.enhance(fpfilters.imread('prints/0.png'))"]
        commands = {
            "first result ever": first,
            "first result of a later process": first,
            "warm_up, for the remaining kernels": ["-c", "import fpfilters; fpfilters.warm_up()"],
            "fpfilters enhance, 200 files": ["-m", "fpfilters", "enhance", "prints", "-o", "enhanced"],
            "fpfilters assess, 200 files": ["-m", "fpfilters", "assess", "prints"],
        }
        environment = create_cold_environment(directory)
        for title, arguments in commands.items():
            start = time.perf_counter()
            subprocess.run(
                [sys.executable, *arguments], cwd=directory, env=environment, check=True, capture_output=True
            )
            yield {"command": title, "seconds": time.perf_counter() - start}


def _read_status_bytes(name: str) -> int:
    lines = Path("/proc/self/status").read_text().splitlines()
    return 1024 * next(int(line.split()[1]) for line in lines if line.startswith(name))


def measure_peak_bytes(call: Callable[[], Any]) -> int:
    """Return the peak increase of resident memory during a warm call, including its result. Linux with glibc only."""
    ctypes.CDLL(None).malloc_trim(0)  # Otherwise the call would reuse freed pages that are still resident.
    Path("/proc/self/clear_refs").write_text("5")  # Resets the high-water mark.
    initial_bytes = _read_status_bytes("VmRSS")
    call()
    return _read_status_bytes("VmHWM") - initial_bytes


class Traffic(NamedTuple):
    launch_count: int
    byte_count: int
    """The sum, over the launches, of the sizes of the distinct arrays that each one accesses."""


def count_traffic(call: Callable[[], Any]) -> Traffic:
    """Count the launches of a call on host arrays, without running them."""
    launches = record_launches(call)
    sizes = [
        {arg.ctypes.data: arg.nbytes for _, _, args in stages for arg in args if isinstance(arg, np.ndarray)}
        for stages in launches
    ]
    return Traffic(len(launches), sum(sum(each.values()) for each in sizes))
