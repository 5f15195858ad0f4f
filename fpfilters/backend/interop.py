"""Exchange of NumPy, CuPy and torch arrays with the caller. Memory is shared through DLPack."""

import sys
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass
from typing import Any

import numpy as np

from fpfilters.backend.arrays import Array, import_cupy, to_host


def _is_instance_of(value: Any, module_name: str, type_name: str) -> bool:
    """`isinstance` without importing the module: if it is not loaded, it has no instances."""
    return isinstance(value, getattr(sys.modules.get(module_name), type_name, ()))


def is_array(value: Any) -> bool:
    return (
        isinstance(value, np.ndarray)
        or _is_instance_of(value, "cupy", "ndarray")
        or _is_instance_of(value, "torch", "Tensor")
    )


@dataclass(frozen=True)
class Placement:
    """The device that holds a caller's array, and the device that processes it: a GPU's index, or None for the host."""

    is_torch: bool
    source_device: int | None
    compute_device: int | None

    @classmethod
    def from_array(cls, array: Any, device: str | None) -> "Placement":
        """`device` is the parameter of `fpfilters.enhance`."""
        if device is None and isinstance(array, np.ndarray):
            return _HOST_PLACEMENT
        is_torch, source_device = _is_instance_of(array, "torch", "Tensor"), None
        if is_torch:
            if array.device.type not in ("cpu", "cuda"):
                raise ValueError(f"image is on the device {array.device}, but only cpu and cuda are supported.")
            source_device = array.device.index if array.is_cuda else None
        elif _is_instance_of(array, "cupy", "ndarray"):
            source_device = array.device.id
        if device not in (None, "cpu", "cuda"):
            raise ValueError(f"device is {device!r}, but None, 'cpu' or 'cuda' is required.")
        if device == "cuda" and source_device is None:
            if not import_cupy().cuda.is_available():
                raise ValueError("device is 'cuda', but no CUDA device was found.")
            return cls(is_torch, source_device, import_cupy().cuda.Device().id)
        return cls(is_torch, source_device, None if device == "cpu" else source_device)

    def activate(self) -> AbstractContextManager[None]:
        """Make the array's GPU current. For a CUDA tensor, also make torch's current stream CuPy's."""
        device_id = self.source_device if self.compute_device is None else self.compute_device
        return nullcontext() if device_id is None else self._activate_gpu(device_id)

    @contextmanager
    def _activate_gpu(self, device_id: int) -> Iterator[None]:
        cupy = import_cupy()
        with cupy.cuda.Device(device_id):
            if not self.is_torch or self.source_device is None:
                yield
                return
            torch = sys.modules["torch"]
            with torch.cuda.device(device_id), cupy.cuda.Stream.from_external(torch.cuda.current_stream()):
                yield

    def import_array(self, array: Any) -> Array:
        """Return a caller's array as a NumPy or CuPy array, without a gradient.

        It is on the host unless both devices are a GPU. Host arrays are uploaded later, one stack at a time.
        """
        if _is_instance_of(array, "torch", "Tensor"):
            array = array.detach()
            if array.is_floating_point() and array.element_size() < 4:
                array = array.float()  # NumPy has no bfloat16.
            array = import_cupy().from_dlpack(array) if array.is_cuda else array.numpy()
        if isinstance(array, np.ndarray):
            array = np.asarray(array, array.dtype.newbyteorder("="))
        return import_cupy().asarray(array) if self.is_resident else to_host(array)

    @property
    def is_resident(self) -> bool:
        """Whether the array is on a GPU and is processed there."""
        return self.source_device is not None and self.compute_device is not None

    def to_compute_device(self, array: Array) -> Array:
        """CuPy uploads asynchronously, through its pool of pinned memory."""
        return array if self.compute_device is None else import_cupy().asarray(array)

    def export_array(self, array: Array) -> Any:
        """Return a result as the caller's array type, on the caller's device."""
        array = to_host(array) if self.source_device is None else import_cupy().asarray(array)
        return sys.modules["torch"].from_dlpack(array) if self.is_torch else array


_HOST_PLACEMENT = Placement(False, None, None)
