"""Run `fpfilters enhance` on many files: throughput against an upper bound, memory, and recovery from SIGKILL.

    python benchmarks/batch_throughput.py --files 20000 --size 256x288
    python benchmarks/batch_throughput.py --files 1000 --size 640x480 --baseline ../older-checkout

The upper bound is the total rate of one process per core, each of which decodes, enhances and encodes in memory.
The command's time includes its start-up. The fault-injection runs need the `dask` extra.
"""

import argparse
import hashlib
import io
import multiprocessing
import os
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, suppress
from pathlib import Path

import numpy as np
import psutil
from PIL import Image
from report import format_markdown_table

import fpfilters
from fpfilters.backend.thread_count import get_thread_count
from fpfilters.io import encode_image
from fpfilters.io.raster import decode_raster
from fpfilters.synthetic import KINDS, degrade, make_print

CHECKOUT = Path(__file__).resolve().parents[1]
DISTINCT_PRINT_COUNT = 48
UPPER_BOUND_SECONDS = 3
ROUND_COUNT = 3
MIN_EFFICIENCY = 0.7  # The run fails if its rate is below this fraction of the upper bound.


def write_inputs(directory: Path, file_count: int, shape: tuple[int, int]) -> list[bytes]:
    prints = [degrade(make_print(shape, seed=n), KINDS[n % len(KINDS)], seed=n) for n in range(DISTINCT_PRINT_COUNT)]
    files = []
    for image in prints:
        Image.fromarray(image).save(file := io.BytesIO(), "PNG")
        files.append(file.getvalue())
    directory.mkdir()
    for index in range(file_count):
        (directory / f"{index:06}.png").write_bytes(files[index % len(files)])
    return files


def measure_in_memory_rate(files: list[bytes]) -> float:
    def process_files() -> None:
        for file in files:
            encode_image(fpfilters.enhance(decode_raster(io.BytesIO(file)).pixels), ".png", dpi=500)

    fpfilters.set_threads(1)
    process_files()
    start, processed_count = time.perf_counter(), 0
    while (seconds := time.perf_counter() - start) < UPPER_BOUND_SECONDS:
        process_files()
        processed_count += len(files)
    return processed_count / seconds


def measure_upper_bound(files: list[bytes]) -> float:
    with multiprocessing.get_context("spawn").Pool(get_thread_count()) as pool:
        return sum(pool.map(measure_in_memory_rate, [files] * get_thread_count(), chunksize=1))


def start_batch(inputs: Path, output: Path, *options: str, checkout: Path = CHECKOUT) -> psutil.Popen:
    """With `python -m`, the working directory `checkout` takes precedence over an installed package."""
    command = [sys.executable, "-m", "fpfilters", "enhance", inputs, "-o", output, *options]
    with output.with_suffix(".log").open("w") as log_file:
        return psutil.Popen(command, cwd=checkout, stderr=log_file)


def wait_for_success(batch: psutil.Popen, output: Path) -> None:
    if batch.wait():
        log = output.with_suffix(".log").read_text()
        raise SystemExit(f"{log}fpfilters enhance exited with status {batch.returncode}.")


def hash_directory(directory: Path) -> str:
    """Return the SHA-256 of all file names and contents, including hidden files."""
    hasher = hashlib.sha256()
    for path in sorted(directory.iterdir()):
        hasher.update(path.name.encode() + hashlib.sha256(path.read_bytes()).digest())
    return hasher.hexdigest()


def kill_midway(target: subprocess.Popen | psutil.Popen, batch: psutil.Popen, output: Path, file_count: int) -> int:
    while not (output / f"{file_count // 2:06}.png").exists():
        if batch.poll() is not None:
            raise SystemExit("fpfilters enhance exited before it could be killed. Increase --files.")
        time.sleep(0.02)
    target.kill()
    return len(list(output.glob("*.png")))


def measure_efficiency(inputs: Path, output: Path, files: list[bytes], file_count: int) -> float:
    upper_bound = measure_upper_bound(files)
    start, batch, megabytes = time.perf_counter(), start_batch(inputs, output), []
    while batch.poll() is None:
        with suppress(psutil.Error):
            processes = [batch, *batch.children(recursive=True)]
            megabytes.append(sum(process.memory_info().rss for process in processes) / 1e6)
        time.sleep(0.1)
    rate = file_count / (time.perf_counter() - start)
    wait_for_success(batch, output)
    print(f"{rate:.0f} files/s against an upper bound of {upper_bound:.0f}: {rate / upper_bound:.0%}")
    peaks = [f"{quarter.max():.0f}" for quarter in np.array_split(megabytes, 4)]
    print("Peak MB of all processes, by quarter of the run:", *peaks)
    return rate / upper_bound


def compare_checkouts(inputs: Path, output: Path, baseline: Path) -> None:
    """Print the shortest wall-clock and CPU time of each checkout, from alternating runs with warm kernel caches."""
    timings: dict[Path, list[tuple[float, float]]] = {baseline: [], CHECKOUT: []}
    for _ in range(1 + ROUND_COUNT):  # The first round compiles the kernels.
        for checkout, rounds in timings.items():
            start = os.times()
            wait_for_success(start_batch(inputs, output, checkout=checkout), output)
            elapsed = os.times_result(np.subtract(os.times(), start).tolist())
            rounds.append((elapsed.elapsed, elapsed.children_user + elapsed.children_system))
            shutil.rmtree(output)
    before, after = (np.min(rounds[1:], axis=0) for rounds in timings.values())
    rows = zip(["Wall clock", "CPU"], before, after, before / after, strict=True)
    print(format_markdown_table(["Seconds", "Baseline", "This checkout", "Times as fast"], rows))


def kill_and_rerun(inputs: Path, output: Path, file_count: int) -> None:
    batch = start_batch(inputs, output)
    print(f"Killed the command after {kill_midway(batch, batch, output, file_count)} files")
    batch.wait()
    wait_for_success(start_batch(inputs, output), output)


def run_dask_and_kill_worker(inputs: Path, output: Path, file_count: int) -> None:
    from distributed import LocalCluster

    with LocalCluster(n_workers=0, host="127.0.0.1", dashboard_address="127.0.0.1:0") as cluster, ExitStack() as stack:
        command = [sys.executable, "-m", "distributed.cli.dask_worker", cluster.scheduler_address]
        command += [
            "--nthreads=1",
            "--no-nanny",
            "--no-dashboard",
            "--host=127.0.0.1",
            "--dashboard-address=127.0.0.1:0",
        ]
        for _ in range(2):
            worker = stack.enter_context(subprocess.Popen(command, stderr=subprocess.DEVNULL))
            stack.callback(worker.kill)
        cluster.wait_for_workers(2)
        batch = start_batch(inputs, output, "--scheduler", cluster.scheduler_address)
        print(f"Killed one of two Dask workers after {kill_midway(worker, batch, output, file_count)} files")
        wait_for_success(batch, output)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--files", type=int, default=20_000)
    parser.add_argument("--size", default="256x288", help="WIDTHxHEIGHT of the prints")
    parser.add_argument("--rate-only", action="store_true", help="skip the two fault-injection runs")
    parser.add_argument("--baseline", type=Path, help="only compare the time with that of this other checkout")
    arguments = parser.parse_args()
    if arguments.baseline and not (arguments.baseline / "fpfilters" / "__main__.py").is_file():
        parser.error(f"--baseline is {arguments.baseline}, which is not a checkout of fpfilters")
    width, height = map(int, arguments.size.split("x"))
    print(f"{arguments.files} PNG files of {arguments.size} on {get_thread_count()} cores")
    with tempfile.TemporaryDirectory() as directory:
        inputs, output = Path(directory, "in"), Path(directory, "out")
        files = write_inputs(inputs, arguments.files, (height, width))
        if arguments.baseline:
            compare_checkouts(inputs, output, arguments.baseline)
            return
        passed = measure_efficiency(inputs, output, files, arguments.files) >= MIN_EFFICIENCY
        for run_with_fault in () if arguments.rate_only else (kill_and_rerun, run_dask_and_kill_worker):
            fault_output = Path(directory, run_with_fault.__name__)
            run_with_fault(inputs, fault_output, arguments.files)
            is_identical = hash_directory(fault_output) == hash_directory(output)
            print("Output identical to the uninterrupted run:", is_identical)
            passed &= is_identical
    sys.exit(int(not passed))


if __name__ == "__main__":
    main()
