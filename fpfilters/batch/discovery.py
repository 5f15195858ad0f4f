"""Expansion of input files and directories into the files of a batch."""

import os
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from fpfilters.batch.earlier_outputs import find_earlier_outputs
from fpfilters.batch.input_file import RAW_SUFFIXES, InputFile
from fpfilters.batch.output_names import assign_output_prefixes, assign_output_stems
from fpfilters.batch.overwrite_policy import canonicalize_path
from fpfilters.io import SUFFIXES
from fpfilters.io.iso_19794_4 import is_other_biometric_record


class _Listing(NamedTuple):
    """The sorted file names in one directory. `image_names` is None if it could not be listed."""

    directory: Path
    image_names: list[str] | None
    other_names: list[str]


class InputFiles:
    """The image files in `inputs`, with directories searched recursively.

    Each iteration walks the directories again, so memory does not grow with the number of image files.

    Attributes
    ----------
    has_directories : bool
        Whether any of `inputs` is a directory.
    skipped_files : list of Path
        The files in the directories that are not images. Hidden files are not included.
    skipped_outputs : list of Path
        The earlier outputs in the directories, which are not read. Files in `output_directory` are not included.
    protected_paths : frozenset of str
        The canonical paths of the input files inside `output_directory`, which no output may replace.
    """

    def __init__(
        self, inputs: Sequence[Path], *, raw_size: tuple[int, int] | None = None, output_directory: Path | None = None
    ) -> None:
        self._raw_size = raw_size
        self._output_directory = output_directory and _resolve_links(output_directory)
        paths = {_make_absolute(path): path for path in inputs}
        directories = {absolute_path: path for absolute_path, path in paths.items() if path.is_dir()}
        for directory in directories.values():
            if _resolve_links(directory) == self._output_directory:
                raise ValueError(f"{directory} is both an input and the output directory. Choose another output.")
        self.has_directories = bool(directories)
        self._output_prefixes = assign_output_prefixes(self._remove_nested_inputs(paths))
        self._skipped_outputs = self._find_skipped_outputs(directories)
        for absolute_path in paths:
            self._skipped_outputs.pop(absolute_path, None)
        self.skipped_outputs = sorted(self._skipped_outputs.values())
        self.skipped_files: list[Path] = []
        self._file_count, self.protected_paths = self._scan_files()
        self.skipped_files = [path for path in self.skipped_files if _make_absolute(path) not in paths]
        if not self._file_count:
            example = f" Files such as {self.skipped_files[0]} have no image suffix." if self.skipped_files else ""
            raise ValueError(f"No image files in {', '.join(map(str, inputs))}.{example}")

    def __len__(self) -> int:
        return self._file_count

    def __iter__(self) -> Iterator[InputFile]:
        """Files that share an output subdirectory are consecutive."""
        return self._generate_files(None)

    def _generate_files(self, skipped_files: list[Path] | None) -> Iterator[InputFile]:
        named_files = defaultdict(list)
        for path, prefix in self._output_prefixes.items():
            if not path.is_dir():
                named_files[prefix.parent].append(path)
                continue
            for directory, image_names, other_names in self._walk_directory(path):
                subdirectory = prefix / directory.relative_to(path)
                if skipped_files is not None:
                    skipped_files.extend(directory / name for name in other_names)
                if image_names is None:
                    yield InputFile(directory, subdirectory)  # Opening it reports the error.
                    continue
                if self._skipped_outputs:
                    absolute_directory = _make_absolute(directory)
                    image_names = [
                        name for name in image_names if absolute_directory / name not in self._skipped_outputs
                    ]
                for name, stem in zip(image_names, assign_output_stems(image_names), strict=True):
                    yield self._create_input_file(directory / name, subdirectory / stem)
        for prefix, paths in named_files.items():
            for path, stem in zip(paths, assign_output_stems([path.name for path in paths]), strict=True):
                yield self._create_input_file(path, prefix / stem)

    def _create_input_file(self, path: Path, output_stem: Path) -> InputFile:
        return InputFile(path, output_stem, None if path.suffix.lower() in SUFFIXES else self._raw_size)

    def _scan_files(self) -> tuple[int, frozenset[str]]:
        """Fill `skipped_files`, and return the file count and `protected_paths`."""
        file_count, protected_paths = 0, set()
        output_prefix = self._output_directory and os.path.join(canonicalize_path(self._output_directory), "")  # noqa: PTH118
        for input_file in self._generate_files(self.skipped_files):
            file_count += 1
            if output_prefix and (path := canonicalize_path(input_file.path)).startswith(output_prefix):
                protected_paths.add(path)
        return file_count, frozenset(protected_paths)

    def _find_skipped_outputs(self, directories: dict[Path, Path]) -> dict[Path, Path]:
        """Map absolute to displayed paths. For each file, the innermost of the named `directories` decides."""
        skipped_outputs: dict[Path, Path] = {}
        for absolute_directory, directory in sorted(directories.items()):
            if directory not in self._output_prefixes:  # It is nested in another input.
                skipped_outputs = {
                    key: path for key, path in skipped_outputs.items() if not key.is_relative_to(absolute_directory)
                }
            listings = self._walk_directory(directory)
            paths = (listing.directory / name for listing in listings for name in listing.image_names or ())
            skipped_outputs |= {_make_absolute(path): path for path in find_earlier_outputs(directory, paths)}
        return skipped_outputs

    def _walk_directory(self, directory: Path, ancestors: tuple[Path, ...] = ()) -> Iterator[_Listing]:
        resolved_directory = _resolve_links(directory)
        if resolved_directory == self._output_directory or resolved_directory in ancestors:  # A symbolic link cycle.
            return
        image_names, other_names, subdirectory_names = [], [], []
        try:
            with os.scandir(directory) as entries:
                for entry in entries:
                    if _is_hidden(entry.name):
                        continue
                    if entry.is_dir():
                        subdirectory_names.append(entry.name)
                    elif _is_image_file(entry.path):
                        image_names.append(entry.name)
                    else:
                        other_names.append(entry.name)
        except OSError:
            yield _Listing(directory, None, [])
            return
        yield _Listing(directory, sorted(image_names), sorted(other_names))
        for name in sorted(subdirectory_names):
            yield from self._walk_directory(directory / name, (*ancestors, resolved_directory))

    def _remove_nested_inputs(self, paths: dict[Path, Path]) -> dict[Path, Path]:
        """Return `paths`, which maps absolute to provided paths, without those that the walk of another one finds."""
        directories = set(filter(Path.is_dir, paths))
        return {
            path: provided_path
            for path, provided_path in paths.items()
            if not any(self._is_found_by_walk(path, directory) for directory in directories.intersection(path.parents))
        }

    def _is_found_by_walk(self, path: Path, directory: Path) -> bool:
        if any(map(_is_hidden, path.relative_to(directory).parts)):
            return False
        if self._is_in_output_directory(path) and not self._is_in_output_directory(directory):
            return False
        return path.is_dir() or (_is_image_file(str(path)) and path.exists())

    def _is_in_output_directory(self, path: Path) -> bool:
        return self._output_directory is not None and _resolve_links(path).is_relative_to(self._output_directory)


def _make_absolute(path: Path) -> Path:
    return Path(os.path.abspath(path))  # noqa: PTH100  Symbolic links keep their own names.


def _resolve_links(path: Path) -> Path:
    """Unlike `Path.resolve` on Python 3.12, this does not raise on a symbolic link cycle."""
    return Path(os.path.realpath(path))


def _is_hidden(name: str) -> bool:
    """Hidden names include the ._NAME files that macOS creates for each image."""
    return name.startswith(".")


def _is_image_file(path: str) -> bool:
    """The suffix decides, except that templates and face and iris images share .iso with finger images."""
    if path.lower().endswith(".iso"):
        return not is_other_biometric_record(Path(path))
    return path.lower().endswith(SUFFIXES + RAW_SUFFIXES)
