"""Provenance records of minutiae templates, whose formats have no comment field that all readers skip.

A record is stored in a sidecar file in a hidden subdirectory. Its name is a hash of the template's name and content, so
a template that was edited, truncated or replaced has no sidecar, and is protected like any foreign file.
"""

import hashlib
import os
from pathlib import Path

SIDECAR_DIRECTORY_NAME = ".fpfilters"


def get_sidecar_path(path: Path, content: bytes) -> Path:
    """Return the path of the sidecar for a template with this `content` at `path`."""
    digest = hashlib.sha256(os.fsencode(path.name) + b"\0" + content)
    return path.parent / SIDECAR_DIRECTORY_NAME / digest.hexdigest()[:32]
