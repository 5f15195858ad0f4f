"""Networks for fingerprint enhancement and segmentation, with uncertainty estimates. Requires the torch extra."""

from typing import Any

import lazy_loader

from fpfilters.extension import import_optional

# The exports are listed in __init__.pyi. They load on first access, so that the command line starts without torch.
_load_export, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)


def __getattr__(name: str) -> Any:
    if name in __all__ and name != "Recipe":
        for package_name in ("torch", "safetensors"):
            import_optional(package_name, "torch")
    return _load_export(name)
