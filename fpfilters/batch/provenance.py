"""The record in each output of what it was computed from.

It is one line of text, stored as the Software tag, as a comment, or in the sidecar of a template:

    fpfilters OUTPUT_HASH input=DIRECTORY_HASH/NAME_HASH content=CONTENT_HASH depth=N blank=0|1

Version 0.6 wrote only the first two words. Figures that have no input file hold only the first.
"""

import hashlib
import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

from fpfilters.batch.input_file import InputFile
from fpfilters.batch.output_names import TEMPLATE_SUFFIXES
from fpfilters.batch.sidecars import get_sidecar_path
from fpfilters.io.writing import SOFTWARE_NAME

_CODE_AND_MODEL_SUFFIXES = (".py", ".json", ".safetensors")
_HEADER_LENGTH = 1024  # Every encoder stores the record within this many bytes of the start of the file.
_RECORD_PATTERN = re.compile(
    rb"fpfilters ([0-9a-f]{32})(?: input=(\w{16})/(\w{16}) content=(\w{16}) depth=(\d{1,4}) blank=([01]))?"
)
_FIGURE_CHUNK = b"\x12tEXtSoftware\0fpfilters"  # A PNG text chunk, from the last byte of its length field.


class InputId(NamedTuple):
    """Identifies the location of an input without disclosing it, since file names can identify people."""

    directory_hash: str
    name_hash: str


@dataclass(frozen=True)
class Provenance:
    """What an output was computed from. Fields that its record lacks are None.

    Attributes
    ----------
    output_hash : str
        Hash of the input's content, the options and the code. Outputs with equal hashes have equal pixels.
    input_id : InputId
        The location of the input.
    content_hash : str
        Hash of the input's content alone.
    depth : int
        Number of directory levels between the output directory and the file.
    is_blank : bool
        Whether the output is all white, or a template without minutiae.
    """

    output_hash: str | None = None
    input_id: InputId | None = None
    content_hash: str | None = None
    depth: int | None = None
    is_blank: bool = False

    def format_record(self) -> str:
        if self.input_id is None:
            return SOFTWARE_NAME
        return (
            f"{SOFTWARE_NAME} {self.output_hash} input={'/'.join(self.input_id)} content={self.content_hash} "
            f"depth={self.depth} blank={self.is_blank:d}"
        )


def compute_config_hash(packages: Sequence[str], *settings: object) -> str:
    """Hash everything except the input that determines an output's pixels.

    The code and models of fpfilters and `packages` are included, because installs from git share a version number.
    """
    digest = hashlib.sha256(repr(settings).encode())
    for spec in filter(None, map(find_spec, ["fpfilters", *packages])):
        directories = map(Path, spec.submodule_search_locations or ())
        paths = [path for root in directories for path in root.rglob("*") if path.suffix in _CODE_AND_MODEL_SUFFIXES]
        for path in sorted(paths) or [Path(str(spec.origin))]:
            digest.update(path.read_bytes())
    return digest.hexdigest()


def hash_path(path: str) -> str:
    return hashlib.sha256(os.fsencode(os.path.normcase(path))).hexdigest()[:16]


def compute_input_id(path: str | Path) -> InputId:
    return InputId(*map(hash_path, os.path.split(os.path.realpath(path))))


def build_provenance(input_file: InputFile, config_hash: str = "") -> Provenance:
    output_hash = hashlib.sha256(repr((config_hash, input_file.raw_size, input_file.content_hash)).encode())
    return Provenance(
        output_hash.hexdigest()[:32],
        compute_input_id(input_file.path),
        input_file.content_hash[:16],
        len(input_file.output_stem.parts) - 1,
    )


def read_provenance(path: Path) -> Provenance | None:
    """Return the provenance of a file, even a truncated one; None if it is unreadable or fpfilters did not write it."""
    try:
        if not path.is_file():  # Opening a FIFO would block.
            return None
        if path.suffix in TEMPLATE_SUFFIXES.values():
            path = get_sidecar_path(path, path.read_bytes())
        with path.open("rb", buffering=0) as file:
            header = file.read(_HEADER_LENGTH)
    except OSError:
        return None
    match = _RECORD_PATTERN.search(header)
    if not match:
        return Provenance() if _FIGURE_CHUNK in header else None
    output_hash, directory_hash, name_hash, content_hash, depth, is_blank = map(bytes.decode, match.groups(b""))
    if not depth:
        return Provenance(output_hash)
    return Provenance(output_hash, InputId(directory_hash, name_hash), content_hash, int(depth), is_blank == "1")
