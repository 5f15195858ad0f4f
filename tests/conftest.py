import gc
import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

gc.set_threshold(50_000)  # With the default, collections take up to a tenth of the time of compiling kernels.

settings.register_profile(
    "quick", max_examples=25, deadline=None, derandomize=True, suppress_health_check=list(HealthCheck)
)
settings.load_profile("quick")


@pytest.fixture(scope="session")
def data():
    """The directory of public fingerprint data, which is not part of the repository."""
    directory = Path(os.environ.get("PRINTS", Path(__file__).parents[2] / "shared" / "data"))
    if not directory.is_dir():
        pytest.skip("needs the public fingerprint data; set PRINTS to its directory")
    return directory


def has_gpu():
    try:
        import cupy
    except ImportError:
        return False
    return cupy.cuda.is_available()


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not has_gpu():
        pytest.skip("needs a CUDA device")


@pytest.fixture(params=["numpy", "mock-gpu", pytest.param("cupy", marks=pytest.mark.gpu)])
def xp(request, monkeypatch):
    """The array module: parametrized over NumPy, a mock GPU and CuPy."""
    if request.param == "mock-gpu":
        from tests import mock_gpu

        return mock_gpu.install(monkeypatch)
    return pytest.importorskip(request.param)


@pytest.hookimpl(specname="pytest_collection_modifyitems")
def pytest_schedule_compilation_first(items):
    """Run the longest tests first, so that no xdist worker is idle at the end."""
    items.sort(key=lambda item: not any(map(item.get_closest_marker, ("cross_compile", "cuda_compile"))))
