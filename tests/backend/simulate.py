"""Run the recorded launches under the CUDA simulator, which must be enabled before Numba is imported.

Prints the fraction of elements that differ from the CPU's, by kernel name, as JSON.
"""

import json
import threading
from itertools import islice

import numpy as np
from numba import config, cuda

from fpfilters.backend import cuda_entry, cuda_parameters
from tests.backend.launches import get_kernel_name, record_small_launches

POLL_SECONDS = 1e-4
is_thread_alive = threading.Thread.is_alive


def compute_mismatch_fraction(simulated, expected):
    # A large int32 can be a sum of rounded floats.
    tolerances = {"u1": 1, "i2": 1, "i4": np.abs(expected) > 10_000, "f4": 1e-3 * np.abs(expected).max()}
    tolerance = tolerances.get(expected.dtype.str[1:], 0)
    return float(np.mean(~(np.abs(simulated.astype(float) - expected) <= tolerance)))


def nest_parameters(stages, parameters):
    """Group the flat launch parameters as the entry function's arguments. A stage's arguments become their index.

    The simulator would copy each array argument, which separates views of the same memory.
    """
    remaining, stage_arguments = iter(parameters), []

    def take_arguments(args):
        stage_arguments.append([])
        for _ in args:
            stage_arguments[-1].append(value := next(remaining))
            if isinstance(value, np.ndarray):
                assert tuple(islice(remaining, value.ndim)) == value.shape
        return len(stage_arguments) - 1

    def take_stages(stages):
        if not stages:
            return ()
        geometry = tuple(islice(remaining, cuda_parameters.GEOMETRY_WORDS))
        return geometry, take_arguments(stages[0][2]), take_stages(stages[1:])

    if len(stages) == 1:
        return (*islice(remaining, 4), take_arguments(stages[0][2])), stage_arguments
    return (next(remaining), take_stages(stages)), stage_arguments


def wait_and_check_alive(thread):
    """Replaces `is_alive`, which the simulator polls in a busy loop that holds the GIL."""
    thread.join(POLL_SECONDS)
    return is_thread_alive(thread)


def main():
    assert config.ENABLE_CUDASIM
    threading.Thread.is_alive = wait_and_check_alive
    cuda_parameters.MAX_THREADS_PER_BAND = 3  # The simulator starts a Python thread for each.
    cuda_parameters.MAX_GRID_SIDE = 2  # Covers launches that exceed the grid limit.
    cuda_entry._device_function = lambda function: function  # The simulator's wrapper only makes calls slower.
    results = {}
    for launch in record_small_launches().values():
        names = [get_kernel_name(kernel) for kernel, _, _ in launch.stages]
        if all(name in results for name in names):
            continue
        launch.restore_initial_values()
        for grid, block, parameters in cuda_parameters.plan_launches(launch.stages):
            args, stage_arguments = nest_parameters(launch.stages, parameters)
            entry = cuda_entry.make_entry([kernel.body for kernel, _, _ in launch.stages], stage_arguments.__getitem__)
            cuda.jit(entry)[grid, block](*args)
        mismatch = max(map(compute_mismatch_fraction, launch.arrays, launch.final_values))
        results |= {name: max(mismatch, results.get(name, 0)) for name in names}
    print(json.dumps(results))


if __name__ == "__main__":
    main()
