"""Collision-free output names for input files and their pages."""

import hashlib
import os
import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from fpfilters.atomic_write import MAX_NAME_BYTES

FORMAT_SUFFIXES = {"png": ".png", "tiff": ".tif", "wsq": ".wsq", "iso": ".iso"}
UNCERTAINTY_SUFFIXES = {"data_uncertainty": ".data-uncertainty.tiff", "model_uncertainty": ".model-uncertainty.tiff"}
TEMPLATE_SUFFIXES = {"iso": ".fmr", "ansi": ".ansi", "xyt": ".xyt"}
FIGURE_SUFFIX = ".assessment.png"
OUTPUT_SUFFIXES = (
    *FORMAT_SUFFIXES.values(),
    *UNCERTAINTY_SUFFIXES.values(),
    *TEMPLATE_SUFFIXES.values(),
    FIGURE_SUFFIX,
)

_PAGE_NAME_PATTERN = re.compile(r"(.*?)(?:-page\d+(?:\.finger\d+)?|\.finger\d+)", re.DOTALL)
_FINGER_NUMBER_PATTERN = re.compile(r"\.finger\d+\Z")


def assign_output_prefixes(inputs: Mapping[Path, Path]) -> dict[Path, Path]:
    """Map each input to its path relative to the output directory.

    `inputs` maps absolute paths to the paths as provided. A single directory maps to the output directory itself.
    Otherwise each input maps to its name or, if two names are equal, to its path below the common ancestor.
    """
    if len(inputs) == 1 and all(path.is_dir() for path in inputs):
        return dict.fromkeys(inputs.values(), Path())
    if len({absolute_path.name.casefold() for absolute_path in inputs}) == len(inputs):
        return {path: Path(absolute_path.name) for absolute_path, path in inputs.items()}
    common_ancestor = os.path.commonpath(list(inputs))
    return {path: absolute_path.relative_to(common_ancestor) for absolute_path, path in inputs.items()}


def assign_output_stems(file_names: Sequence[str]) -> Iterator[str]:
    """Yield the output stem of each file in one directory: its own stem, or its full name if the stem would collide."""
    name_counts = Counter(name.casefold() for file_name in file_names for name in (file_name, get_stem(file_name)))

    def collides_with_page(name: str) -> bool:
        match = _PAGE_NAME_PATTERN.fullmatch(name.casefold())
        return match is not None and match[1] in name_counts

    for file_name in file_names:
        stem = get_stem(file_name)
        if name_counts[stem.casefold()] == 1 and not collides_with_page(stem):
            yield stem
        elif collides_with_page(file_name):
            raise ValueError(f"{file_name} is named like a page of another input. Give it a suffix such as .png.")
        else:
            yield file_name


def get_stem(file_name: str) -> str:
    return file_name.rpartition(".")[0] or file_name


def get_page_stem(output_stem: Path, page_index: int, page_count: int) -> str:
    """Return the output stem of one page. Pages are numbered from 1, and only in a multi-page file."""
    return f"{output_stem}-page{page_index + 1}" if page_count > 1 else str(output_stem)


def get_finger_stem(page_stem: str, finger_index: int, finger_count: int) -> str:
    """Return the output stem of one finger. Fingers are numbered from 1, and only on a page with several."""
    return f"{page_stem}.finger{finger_index + 1}" if finger_count > 1 else page_stem


def remove_finger_number(stem: str) -> str:
    return _FINGER_NUMBER_PATTERN.sub("", stem)


def remove_page_number(stem: str) -> str:
    match = _PAGE_NAME_PATTERN.fullmatch(stem)
    return match[1] if match else stem


def build_output_name(page_stem: str, suffix: str) -> str:
    """Append `suffix`. If the file name would exceed `MAX_NAME_BYTES`, the end of the stem is replaced with a hash."""
    directory, stem = os.path.split(page_stem)
    if len(os.fsencode(stem + suffix)) <= MAX_NAME_BYTES:
        return page_stem + suffix
    ending = f"~{hashlib.sha256(os.fsencode(stem)).hexdigest()[:12]}{suffix}"
    while len(os.fsencode(stem + ending)) > MAX_NAME_BYTES:
        stem = stem[:-1]
    return str(Path(directory, stem + ending))
