"""The CUDA form of every launch, checked without a GPU."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fpfilters.backend.cuda_parameters import get_reciprocal, plan_launches
from tests.backend.launches import get_kernel_name, list_kernel_names, record_small_launches

HOPPER = (9, 0)
SHARD_COUNT = 4
"""The launches are known only after running the library, so they are tested in this many parallel shards."""


@pytest.fixture(scope="module")
def compiler():
    pytest.importorskip("numba_cuda", reason="needs the cuda12 or cuda13 extra")
    from fpfilters.backend import cuda_compiler

    return cuda_compiler


@pytest.fixture(scope="module")
def ptxas():
    wheel_binaries = [path for directory in sys.path for path in Path(directory).glob("nvidia/*/bin/ptxas")]
    path = wheel_binaries[0] if wheel_binaries else shutil.which("ptxas")
    assert path, "ptxas is required: pip install 'cuda-toolkit[nvcc]'"
    return path


def get_ptx_type(parameter):
    return {np.ndarray: "64", int: "64", np.float32: "f32"}[type(parameter)]


def test_the_recorded_launches_cover_every_kernel():
    assert {get_kernel_name(kernel) for key in record_small_launches() for kernel, _ in key} == list_kernel_names()


@pytest.mark.cuda_compile
@pytest.mark.parametrize("shard", range(SHARD_COUNT))
def test_each_launch_compiles_to_float32_code_that_takes_the_packed_parameters(shard, compiler, ptxas, tmp_path):
    for kernels, launch in list(record_small_launches().items())[shard::SHARD_COUNT]:
        name, ptx = compiler.compile_ptx(kernels, HOPPER)
        assert re.search(r"\b(st|atom|red)\.global", ptx), name
        assert not re.findall(r".*\.f64.*", ptx), name
        declarations = re.search(rf"\.entry {name}\((.*?)\)", ptx, re.DOTALL)[1]
        declared_types = [each.lstrip("ub") for each in re.findall(r"\.param \.(\w+)", declarations)]
        for _, _, parameters in plan_launches(launch.stages):
            assert list(map(get_ptx_type, parameters)) == declared_types, name
        assert 8 * len(declared_types) <= 4096, f"{name} exceeds the parameter size that all GPUs accept"
        (tmp_path / "kernel.ptx").write_text(ptx)
        command = [ptxas, "-arch=sm_90", "-v", "kernel.ptx", "-o", "kernel.cubin"]
        report = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True).stderr
        assert set(re.findall(r"(\d+) bytes spill", report)) == {"0"}, name


@pytest.mark.cuda_compile
def test_a_launch_compiles_to_a_named_cubin(compiler):
    from fpfilters.backend.cuda import CudaTarget

    name, cubin = compiler.compile_kernels(CudaTarget(HOPPER, ()), next(iter(record_small_launches()))).split(b"\n", 1)
    assert cubin.startswith(b"\x7fELF") and name.startswith(b"fpfilters_") and name in cubin


@pytest.mark.cuda_compile
@pytest.mark.usefixtures("compiler")
def test_the_simulator_agrees_with_the_cpu():
    process = subprocess.run(
        [sys.executable, "-m", "tests.backend.simulate"],
        cwd=Path(__file__).parents[2],
        env=os.environ | {"NUMBA_ENABLE_CUDASIM": "1"},
        capture_output=True,
        text=True,
    )
    assert process.returncode == 0, process.stderr
    mismatch_fractions = json.loads(process.stdout)
    assert set(mismatch_fractions) == list_kernel_names()
    assert not {name: fraction for name, fraction in mismatch_fractions.items() if fraction > 0.002}


@given(divisor=st.integers(1, 2**28), quotient=st.integers(0, 2**31 - 1))
def test_multiplying_by_the_reciprocal_is_integer_division(divisor, quotient):
    multiplier, shift = get_reciprocal(divisor)
    assert multiplier < 2**32
    multiple = min(quotient, (2**31 - 1) // divisor) * divisor
    for dividend in (multiple, max(multiple - 1, 0), 2**31 - 1):
        assert dividend * multiplier >> shift == dividend // divisor
