"""Record the launches that the public functions make, with their arrays before and after."""

import importlib
import pkgutil
from functools import cache
from typing import NamedTuple
from unittest import mock

import numpy as np

import fpfilters
from fpfilters.backend import cpu
from fpfilters.backend.launch import KernelDefinition, get_signature
from tests.fixtures import generate_dislocation, generate_noise, generate_singular_point, generate_sinusoid


def get_kernel_name(kernel):
    return f"{kernel.body.__module__.removeprefix('fpfilters.')}.{kernel.body.__name__}"


def list_kernel_names():
    """Return the names of all kernels in the library."""
    names = set()
    for package_name in ("imaging", "ridges", "segmentation", "filters", "quality", "minutiae", "capture"):
        package = importlib.import_module(f"fpfilters.{package_name}")
        for module_info in pkgutil.walk_packages(package.__path__, f"{package.__name__}."):
            values = vars(importlib.import_module(module_info.name)).values()
            names |= {get_kernel_name(value) for value in values if isinstance(value, KernelDefinition)}
    return names


def call_all_functions(image):
    mask = np.tri(*image.shape[-2:], 20, dtype=bool)
    fpfilters.enhance(image, dpi=500, mask=mask)
    for method in fpfilters.METHODS:
        fpfilters.enhance(image, method=method, qap=method == "gabor", dpi=500)
    result = fpfilters.analyze(image, dpi=650, mask=mask)
    _ = result.enhanced, result.assessment, result.orientation, result.period, result.minutiae, result.reliability
    fpfilters.segment(np.concatenate([image, np.zeros_like(image[..., :24])], axis=-1), dpi=500)
    fpfilters.segment(image)
    ending = generate_dislocation((61, 35), direction=0.0)
    patterns = np.stack([np.hstack([ending, ending[:, ::-1]]), generate_singular_point((61, 70), 3)])
    fpfilters.extract_minutiae(patterns, dpi=500)
    fpfilters.extract_minutiae(patterns, dpi=500, mask=np.hypot(*np.ogrid[-30:31, -17:53]) > 3)
    fpfilters.assess(generate_test_image((50, 49)), dpi=500)  # The smallest with an interior quality block.
    fpfilters.qap(image, dpi=500, radius=2, amount=1)
    fpfilters.quality_features(image, dpi=500)
    fpfilters.quality_features(np.zeros_like(image), dpi=500)


class RecordedLaunch(NamedTuple):
    stages: list
    arrays: list
    """The array arguments of all stages. Several may be views of the same memory."""
    initial_values: list
    final_values: list

    def restore_initial_values(self):
        for array, values in zip(self.arrays, self.initial_values, strict=True):
            array[...] = values


def record_all_launches(image, fill_value=0):
    """Return the first launch of each combination of kernels and signatures that changes an array.

    The stages of a fused launch run one after the other, so the final values do not depend on fusion. Uninitialized
    buffers hold `fill_value`.
    """
    launches, launch_stages, allocate = {}, cpu.launch_stages, np.empty

    def record_launch(stages):
        arrays = [arg for _, _, args in stages for arg in args if isinstance(arg, np.ndarray)]
        initial_values = [array.copy() for array in arrays]
        for stage in stages:
            launch_stages([stage])
        final_values = [array.copy() for array in arrays]
        if not all(map(np.array_equal, initial_values, final_values)):
            key = tuple((kernel, get_signature(args)) for kernel, _, args in stages)
            launches.setdefault(key, RecordedLaunch(stages, arrays, initial_values, final_values))

    def allocate_filled(shape, dtype=float, **options):
        array = allocate(shape, dtype, **options)
        if array.dtype.kind in "uif":
            array.fill(fill_value)
        return array

    with (
        mock.patch.object(cpu, "launch_stages", record_launch),
        mock.patch.object(cpu, "get_replay_context", lambda array: None),
        mock.patch.object(np, "empty", allocate_filled),
    ):
        call_all_functions(image)
    return launches


def generate_test_image(shape):
    return (0.8 * generate_sinusoid(shape, period=8.0) + 0.2 * generate_noise(shape)).astype(np.uint8)


@cache
def record_small_launches():
    return record_all_launches(generate_test_image((43, 50)))
