"""Every kernel compiles for processors other than the host's. `.ci/run` also runs the kernels for generic and AVX2."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
from llvmlite import binding as llvm

from fpfilters.backend import compilation, cpu_loader
from tests.backend.launches import get_kernel_name, record_small_launches

SHARD_COUNT = 2
TARGETS = {
    # (triple, CPU name): ELF machine code
    ("aarch64-unknown-linux-gnu", "generic"): 183,
    ("x86_64-unknown-linux-gnu", "skylake-avx512"): 62,
}


def list_symbols(code):
    sections = llvm.ObjectFileRef.from_data(code).sections()
    names = next(section.data() for section in sections if section.name() == b".strtab")
    return set(names.decode().split("\0"))


@pytest.mark.cross_compile
@pytest.mark.parametrize("shard", range(SHARD_COUNT))
def test_each_kernel_compiles_for_aarch64_and_avx_512(shard):
    from fpfilters.backend.cpu_compiler import compile_kernels

    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    signatures = {kernel: signature for key in record_small_launches() for kernel, signature in key}
    requests = {"work queue": (), **{get_kernel_name(item[0]): (item,) for item in signatures.items()}}
    for name, kernels in list(requests.items())[shard::SHARD_COUNT]:
        for (triple, cpu_name), machine_code in TARGETS.items():
            target = cpu_loader.get_host_target()._replace(triple=triple, cpu_name=cpu_name, cpu_features="")
            code = compile_kernels(target, kernels)
            assert code.startswith(b"\x7fELF") and int.from_bytes(code[18:20], "little") == machine_code, name
            symbols = list_symbols(code)
            assert ("run_band" if kernels else "run_jobs") in symbols, name
            # The loader resolves functions of the C library, but not those of compiler-rt or Numba.
            assert not [symbol for symbol in symbols if symbol.startswith(("__", "llvm.", "_Z"))], name


def test_the_cache_key_distinguishes_targets():
    script = (
        "from fpfilters.backend import compilation, cpu_loader;"
        "print(compilation.get_file_name(cpu_loader.make_request()))"
    )
    settings = [("NUMBA_CPU_NAME", "generic"), ("NUMBA_CPU_NAME", "x86-64-v3"), ("NUMBA_BOUNDSCHECK", "1"), ("", "")]
    environment = {name: value for name, value in os.environ.items() if not name.startswith("NUMBA_")}
    file_names = {
        subprocess.check_output(
            [sys.executable, "-c", script],
            cwd=Path(__file__).parents[2],
            env=environment | ({name: value} if name else {}),
        )
        for name, value in settings
    }
    assert len(file_names) == len(settings)
    request = cpu_loader.make_request()
    cross_request = request._replace(target=request.target._replace(triple="riscv64-unknown-linux-gnu"))
    assert compilation.get_file_name(cross_request) != compilation.get_file_name(request)
