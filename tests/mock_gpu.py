"""A mock of CuPy, so that the host code of the GPU path runs without a GPU.

Its arrays are as strict as CuPy's: they do not mix with NumPy arrays, and reach the host only through `get`, whose
calls are counted. Kernels run as CPU code on the wrapped memory, at once or, if captured, when their graph is launched.
"""

import sys
import threading
from contextlib import nullcontext
from functools import cache
from importlib import import_module
from types import ModuleType, SimpleNamespace

import numpy as np
import scipy.fft

from fpfilters.backend import arrays, cpu, replay, scheduling


def unwrap_arrays(value):
    if isinstance(value, np.ndarray):
        raise TypeError("a device operation received a host array")
    if isinstance(value, list | tuple):
        return type(value)(map(unwrap_arrays, value))
    return value.memory if isinstance(value, DeviceArray) else value


def wrap_function(function):
    def call_on_device(*args, **options):
        result = function(*unwrap_arrays(args), **{name: unwrap_arrays(value) for name, value in options.items()})
        return DeviceArray(np.asarray(result)) if isinstance(result, np.ndarray | np.generic) else result

    return call_on_device


class Device(nullcontext):
    id = 0


class Event:
    def __init__(self, disable_timing):
        self.stream = None

    def record(self, stream):
        self.stream = stream


class Stream:
    state = threading.local()

    def __init__(self, non_blocking=False):
        self.ptr, self.captured_operations = id(self) if non_blocking else 0, None

    def __enter__(self):
        vars(self.state).setdefault("active", []).append(self)
        return self

    def __exit__(self, *_):
        self.state.active.pop()

    def enqueue(self, operation):
        if self.is_capturing():
            self.captured_operations.append(operation)
        else:
            operation()

    def wait_event(self, event):
        assert event.stream is not None, "the event was never recorded"

    def is_capturing(self):
        return self.captured_operations is not None

    def begin_capture(self):
        self.captured_operations = []

    def end_capture(self):
        operations, self.captured_operations = self.captured_operations, None
        return SimpleNamespace(launch=lambda stream: list(map(stream.enqueue, operations)))


DEFAULT_STREAM = Stream()


def get_current_stream():
    return [DEFAULT_STREAM, *getattr(Stream.state, "active", ())][-1]


class MemoryPointer:
    def __init__(self, remaining_bytes):
        self.bytes = remaining_bytes

    def __add__(self, byte_offset):
        return MemoryPointer(self.bytes[byte_offset:])

    def memset_async(self, value, size, stream):
        stream.enqueue(lambda: self.bytes[:size].fill(value))

    def copy_from_device_async(self, source, size, stream):
        stream.enqueue(lambda: np.copyto(self.bytes[:size], source.bytes[:size]))


class DeviceArray(np.lib.mixins.NDArrayOperatorsMixin):
    device = Device()
    synchronization_count = 0

    def __init__(self, memory_or_shape, dtype=None, pointer=None):
        self.memory = np.ndarray(memory_or_shape, dtype, pointer.bytes) if pointer else memory_or_shape

    @property
    def data(self):
        assert self.memory.flags.c_contiguous
        return MemoryPointer(self.memory.reshape(-1).view(np.uint8))

    def get(self, out=None):
        DeviceArray.synchronization_count += 1
        if out is None:
            return self.memory.copy()
        np.copyto(out, self.memory, casting="no")
        return out

    def __array__(self, *args, **options):
        raise TypeError("implicit copy to the host")

    __bool__ = __float__ = __int__ = tolist = item = __array__

    def __array_ufunc__(self, ufunc, method, *args, **options):
        return wrap_function(getattr(ufunc, method))(*args, **options)

    def __getattr__(self, name):
        if name.startswith("__"):
            raise AttributeError(name)
        value = getattr(self.memory, name)
        return wrap_function(value) if callable(value) else value

    def __len__(self):
        return len(self.memory)

    def __getitem__(self, index):
        return wrap_function(self.memory.__getitem__)(index)

    def __setitem__(self, index, value):
        self.memory[unwrap_arrays(index)] = unwrap_arrays(value)


def wrap_module(name, source):
    module = ModuleType(name)

    def get_attribute(attribute):
        if attribute.startswith("__"):
            raise AttributeError(attribute)
        return wrap_function(getattr(source, attribute))

    module.__getattr__ = get_attribute
    return module


def get_kernel_function(stages):
    def launch_kernel(grid, block, parameters):
        assert 0 < np.prod(block) <= 1024 and min(grid) > 0 and max(grid[1:]) < 65536
        get_current_stream().enqueue(lambda: cpu.launch_stages(unwrap_arrays(stages)))

    return launch_kernel


def install(monkeypatch):
    cupy = wrap_module("cupy", np)
    cupy.ndarray = DeviceArray
    cupy.asarray = lambda array, **_: array if isinstance(array, DeviceArray) else DeviceArray(np.array(array))
    cupy.cuda = SimpleNamespace(
        Device=Device,
        Event=Event,
        Stream=Stream,
        get_current_stream=get_current_stream,
        is_available=lambda: True,
        alloc=lambda size: MemoryPointer(np.full(size, 0xFF, np.uint8)),
        alloc_pinned_memory=bytearray,
    )
    cupyx, fft = ModuleType("cupyx"), wrap_module("cupyx.scipy.fft", scipy.fft)
    cupyx.scipy = SimpleNamespace(fft=fft)
    for name, module in {"cupy": cupy, "cupyx": cupyx, "cupyx.scipy": cupyx.scipy, "cupyx.scipy.fft": fft}.items():
        monkeypatch.setitem(sys.modules, name, module)
    launcher = import_module("fpfilters.backend.cuda")
    monkeypatch.setattr(launcher, "_get_function", get_kernel_function)
    # These are memoized, and must not mix mock objects with those of a real GPU.
    for module, name in (
        (arrays, "_upload_constants"),
        (scheduling, "_get_transfer_stream"),
        (launcher, "_get_arena_stream"),
    ):
        monkeypatch.setattr(module, name, cache(getattr(module, name).__wrapped__))
    monkeypatch.setitem(replay._caches, False, replay.ReplayCache())
    monkeypatch.setattr(DeviceArray, "synchronization_count", 0)
    return cupy
