"""Imports of the dependencies that only an extra installs."""

from importlib import import_module
from types import ModuleType


def import_optional(module_name: str, extra: str) -> ModuleType:
    """Import and return `module_name`, which the fpfilters extra named `extra` installs.

    Raises
    ------
    ImportError
        If the import fails. The message names the package, the cause and `extra`.
    """
    try:
        return import_module(module_name)
    except ImportError as error:
        package_name = module_name.partition(".")[0]
        raise ImportError(
            f"Cannot import {package_name} ({error}): install fpfilters with its {extra} extra.", name=module_name
        ) from error
