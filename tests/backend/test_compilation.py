"""The disk cache, parallel compilation, and the boundary to Numba's private API."""

import ast
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import fpfilters
from fpfilters.backend import code_cache, compilation, cpu_loader
from fpfilters.backend.kernel import record_launches

IMAGE = (np.arange(4096).reshape(64, 64) % 251).astype(np.uint8)
SCRIPT = """
import sys, pathlib, numpy
from fpfilters.backend import code_cache
from fpfilters.imaging.reductions import sum_planes
code_cache.list_cache_directories = lambda: [pathlib.Path(each) for each in sys.argv[1:]]
print(sum_planes(numpy.ones((1, 5, 7), numpy.float32))[0], "numba" in sys.modules)
"""


def run_with_cache(*directories):
    """Return whether a new process with these cache directories had to compile."""
    process = subprocess.run([sys.executable, "-c", SCRIPT, *directories], capture_output=True, text=True)
    assert (process.returncode, process.stderr) == (0, "")
    total, has_compiled = process.stdout.split()
    assert total == "35.0"
    return has_compiled == "True"


def test_cached_code_is_reused_and_corrupt_files_are_recompiled(tmp_path):
    unwritable = tmp_path / "file" / "cache"  # Unlike permissions, this also stops root.
    unwritable.parent.write_text("")
    cache = tmp_path / "cache"
    assert run_with_cache(unwritable, cache)
    contents = {path: path.read_bytes() for path in sorted(cache.iterdir())}
    assert len(contents) == 3

    # A prebuilt cache is used wherever it is in the search order, and is not written to.
    modification_times = [path.stat().st_mtime_ns for path in (cache, *contents)]
    assert not run_with_cache(tmp_path / "empty", cache)
    assert [path.stat().st_mtime_ns for path in (cache, *contents)] == modification_times

    corruptions = (lambda data: data[: len(data) // 2], lambda data: b"", lambda data: data[:99] + b"\xaa" + data[100:])
    for (path, content), corrupt in zip(contents.items(), corruptions, strict=True):
        path.write_bytes(corrupt(content))
    assert run_with_cache(cache)
    assert not run_with_cache(cache)


def test_a_read_only_cache_is_read_and_a_failed_write_is_ignored(tmp_path, monkeypatch):
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path))
    code_cache.write_code("kernel.bin", b"code")
    assert (tmp_path / "fpfilters" / "kernel.bin").exists()

    def refuse_write(*args):
        raise PermissionError

    monkeypatch.setattr(code_cache, "write_atomically", refuse_write)
    code_cache.write_code("other.bin", b"code")
    assert (code_cache.read_code("kernel.bin"), code_cache.read_code("other.bin")) == (b"code", None)


def list_requests():
    launches = record_launches(lambda: fpfilters.qap(IMAGE, radius=2, amount=1, dpi=500))
    return list(dict.fromkeys(request for stages in launches for request in cpu_loader.make_requests(stages)))


def test_the_file_name_depends_on_the_processor_and_the_signature():
    request = list_requests()[1]
    ((kernel, signature),) = request.kernels
    variants = [
        request,
        request._replace(target=request.target._replace(cpu_features="+sse2")),
        request._replace(kernels=((kernel, (signature[0]._replace(dtype="int16"), *signature[1:])),)),
    ]
    assert len(set(map(compilation.get_file_name, variants))) == 3


@pytest.mark.parametrize("executable", [sys.executable, "missing-python"])
def test_workers_share_the_compilation_and_may_fail_to_start(monkeypatch, tmp_path, executable):
    requests, local_requests = list_requests()[:4], []
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(sys, "executable", executable)
    monkeypatch.setattr(code_cache, "read_code", lambda file_name: None)
    monkeypatch.setattr(compilation, "_code_by_request", {})
    monkeypatch.setattr(compilation, "REQUESTS_PER_PROCESS", 2)
    monkeypatch.setattr(compilation, "get_thread_count", lambda: 2)

    def compile_after_the_workers(request):
        for thread in compilation.threading.enumerate():
            if thread.name == "fpfilters-compile":
                thread.join()
        local_requests.append(request)
        return b"local"

    monkeypatch.setattr(compilation, "compile_request", compile_after_the_workers)
    compilation.compile_requests(requests)
    worker_code = [code for code in compilation._code_by_request.values() if code != b"local"]
    assert set(compilation._code_by_request) == set(requests)
    assert len(worker_code) == len(requests) - len(local_requests) == len(list(tmp_path.glob("fpfilters/*")))
    assert len(worker_code) >= 3 if os.path.isabs(executable) else not worker_code  # noqa: PTH117


def test_a_cache_miss_compiles_all_kernels_of_the_call(monkeypatch):
    batches = []

    def record_requests(requests):
        batches.append(set(requests))
        raise KeyboardInterrupt

    expected = set(list_requests())
    monkeypatch.setattr(compilation, "_load_cached_code", lambda request: False)
    monkeypatch.setattr(compilation, "compile_requests", record_requests)
    monkeypatch.setattr(cpu_loader, "_load_object_code", cpu_loader._load_object_code.__wrapped__)
    monkeypatch.setattr("fpfilters.backend.cpu._record_formats", {})
    with pytest.raises(KeyboardInterrupt):
        fpfilters.qap(IMAGE[:50], radius=2, amount=1, dpi=500)
    assert batches == [expected]


def test_only_one_module_imports_private_parts_of_numba():
    public_modules = {"numba", "numba.extending", "numba.cuda.extending"}
    package = Path(fpfilters.__file__).parent
    importers = set()
    for path in package.rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Import | ast.ImportFrom):
                modules = [node.module] if isinstance(node, ast.ImportFrom) else [alias.name for alias in node.names]
                if any(name.split(".")[0] == "numba" and name not in public_modules for name in modules):
                    importers.add(path.relative_to(package).as_posix())
    assert importers == {"backend/numba_internals.py"}
