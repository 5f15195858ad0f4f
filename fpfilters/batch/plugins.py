"""Entry points through which other packages add methods and commands."""

import inspect
from collections.abc import Callable
from functools import cache, partial
from importlib.metadata import entry_points
from typing import Any

METHOD_GROUP = "fpfilters.methods"
UNCERTAINTY_GROUP = "fpfilters.uncertainty"
COMMAND_GROUP = "fpfilters.commands"


@cache
def list_plugins(group: str) -> tuple[str, ...]:
    """Return the sorted entry-point names in `group`, without importing them."""
    return tuple(sorted(entry_points(group=group).names))


@cache
def load_plugin(group: str, name: str) -> Callable[..., Any]:
    return entry_points(group=group)[name].load()


def load_image_function(group: str, name: str) -> Callable[..., Any]:
    """Return a plug-in for images with dark ridges. If it detects the polarity itself, that is turned off."""
    function = load_plugin(group, name)
    has_polarity_option = "light_ridges" in inspect.signature(function).parameters
    return partial(function, light_ridges=False) if has_polarity_option else function


def find_method_packages(method: str | None) -> list[str]:
    """Return the top-level packages that provide `method`; none for a built-in method."""
    return [entry.module.partition(".")[0] for entry in entry_points(group=METHOD_GROUP) if entry.name == method]
