"""Detection of earlier outputs among the files of an input directory."""

from collections.abc import Iterable
from pathlib import Path

from fpfilters.batch.output_names import OUTPUT_SUFFIXES
from fpfilters.batch.provenance import read_provenance


def find_earlier_outputs(directory: Path, paths: Iterable[Path]) -> set[Path]:
    """Return those of `paths`, the image files below `directory`, that must not be read as inputs.

    These are the outputs whose output directory is a subdirectory of `directory`. If `directory` holds nothing else,
    it is a collection of output directories, and the outputs of the outermost ones are inputs.
    """
    nesting_levels: dict[Path, int] = {}  # Levels from `directory` down to the file's output directory, if positive.
    unknown_level_paths: set[Path] = set()
    has_originals = has_own_outputs = False
    for path in paths:
        provenance = read_provenance(path) if path.name.endswith(OUTPUT_SUFFIXES) else None
        path_depth = len(path.parts) - len(directory.parts) - 1
        if provenance is None:
            has_originals = True
        elif provenance.depth is None and path_depth:  # A figure, or an output of version 0.6.
            unknown_level_paths.add(path)
        elif path_depth > (provenance.depth or 0):
            nesting_levels[path] = path_depth - (provenance.depth or 0)
        else:
            has_own_outputs = True
    if has_originals:
        return unknown_level_paths.union(nesting_levels)
    input_level = 0 if has_own_outputs else min(nesting_levels.values(), default=0)
    return {path for path, level in nesting_levels.items() if level > input_level}
