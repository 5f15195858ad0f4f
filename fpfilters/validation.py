"""Validation of the scalar parameters of the public functions. `name` is the parameter name in the error message."""

import numbers
from typing import Any

import numpy as np

from fpfilters.limits import MAX_DPI, MIN_DPI


def check_number(value: Any, name: str, minimum: float, maximum: float) -> float:
    if isinstance(value, bool) or not isinstance(value, numbers.Real):
        raise TypeError(f"{name} is {value!r}, but a number is needed.")
    if not minimum <= float(value) <= maximum:
        raise ValueError(f"{name} is {value}, but a number from {minimum:g} to {maximum:g} is needed.")
    return float(value)


def check_dpi(value: Any, name: str) -> float | None:
    return None if value is None else check_number(value, name, MIN_DPI, MAX_DPI)


def check_bool(value: Any, name: str) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise TypeError(f"{name} is {value!r}, but True or False is needed.")
    return bool(value)
