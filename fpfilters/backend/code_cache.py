"""On-disk cache of machine code. A file is the SHA-256 digest of the code, followed by the code."""

import hashlib
import os
from contextlib import suppress
from pathlib import Path

from fpfilters.atomic_write import write_atomically

_DIGEST_BYTES = hashlib.sha256().digest_size


def list_cache_directories() -> list[Path]:
    """Return the directories in search order. All of them are read, and the first writable one is written."""
    configured = [Path(directory, "fpfilters")] if (directory := os.environ.get("NUMBA_CACHE_DIR")) else []
    # Unlike Path.home, expanduser does not raise for a container user without a home directory.
    user_cache = Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"))  # noqa: PTH111
    defaults = [Path(__file__).with_name("__pycache__") / "kernels", user_cache / "fpfilters"]
    return configured + [directory for directory in defaults if directory.is_absolute()]


def read_code(file_name: str) -> bytes | None:
    """Return the cached code, or None if every copy is missing, unreadable or corrupt."""
    for directory in list_cache_directories():
        with suppress(OSError):
            content = (directory / file_name).read_bytes()
            if hashlib.sha256(code := content[_DIGEST_BYTES:]).digest() == content[:_DIGEST_BYTES]:
                return code
    return None


def write_code(file_name: str, code: bytes) -> None:
    """Store `code`, unless no cache directory is writable."""
    for directory in list_cache_directories():
        with suppress(OSError):
            return write_atomically(directory / file_name, hashlib.sha256(code).digest() + code)
    return None
