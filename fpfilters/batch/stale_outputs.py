"""Detection of earlier outputs that no longer correspond to an input."""

import os
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from fpfilters.batch.input_file import InputFile
from fpfilters.batch.jobs import FileResult
from fpfilters.batch.notices import Notice, NoticeType
from fpfilters.batch.output_names import (
    OUTPUT_SUFFIXES,
    build_output_name,
    get_stem,
    remove_finger_number,
    remove_page_number,
)
from fpfilters.batch.provenance import InputId, Provenance, compute_input_id, hash_path, read_provenance


class StaleOutputFinder:
    """Finds the stale outputs in one directory, given the results of all inputs that write to it.

    An output is stale if its input now has other output names (after a name collision, or a change of its page or
    finger count), has changed and failed, or, with `includes_deleted_inputs`, has been deleted. Outputs of other inputs
    are not examined.
    """

    def __init__(self, directory: Path, *, includes_deleted_inputs: bool) -> None:
        self._directory, self._includes_deleted_inputs = directory, includes_deleted_inputs
        self._input_paths: list[str] = []
        self._failed_inputs: dict[InputId, InputFile] = {}
        self._current_stems: set[str] = set()
        self._finger_stems: dict[str, list[str]] = {}
        """Maps the stem and suffix of a page that has outputs per finger to the stems of those outputs."""

    def add_result(self, result: FileResult) -> None:
        self._input_paths.append(str(result.input_file.path))
        self._current_stems.update(Path(page_result.output_stem).name for page_result in result.page_results)
        for page_result in result.page_results:
            for suffix, stems in page_result.finger_stems.items():
                names = [Path(stem).name for stem in stems]
                self._finger_stems[Path(page_result.output_stem).name + suffix] = names
                self._current_stems.update(names)
        if result.failures:
            self._failed_inputs[compute_input_id(result.input_file.path)] = result.input_file

    def find_stale_outputs(self) -> Iterator[Notice]:
        try:
            names = sorted(os.listdir(self._directory))  # noqa: PTH208  Strings need less memory than paths.
        except OSError:
            return
        for name in names:
            stems = [name.removesuffix(suffix) for suffix in OUTPUT_SUFFIXES if name.endswith(suffix)]
            if not stems or any(self._is_current(name, stem) for stem in stems) or name in self._shortened_names:
                continue
            provenance = read_provenance(self._directory / name)
            if provenance and (cause := self._find_cause(provenance, min(stems, key=len))):
                yield Notice(
                    NoticeType.STALE_OUTPUT, f"{self._directory / name} is stale: {cause}. It was not deleted."
                )

    def _is_current(self, name: str, stem: str) -> bool:
        page_stem = remove_finger_number(stem)
        if finger_stems := self._finger_stems.get(page_stem + name.removeprefix(stem)):
            return stem in finger_stems
        return not self._current_stems.isdisjoint([stem, page_stem])

    def _find_cause(self, provenance: Provenance, stem: str) -> str | None:
        input_id = provenance.input_id
        if input_id is None:  # Version 0.6 did not record the input, so only the name relates the two.
            is_related = provenance.output_hash and {stem, remove_page_number(stem)} & self._input_names
            return "no current input of that name produces it" if is_related else None
        if failed_input := self._failed_inputs.get(input_id):
            with suppress(OSError):
                if failed_input.path.is_file() and failed_input.content_hash.startswith(str(provenance.content_hash)):
                    return None
            return f"{failed_input.path} has changed since, and failed"
        if input_path := self._input_paths_by_id.get(input_id):
            return f"the outputs of {input_path} now have other names"
        name_hashes = self._name_hashes.get(input_id.directory_hash) if self._includes_deleted_inputs else None
        return "its input no longer exists" if name_hashes and input_id.name_hash not in name_hashes else None

    @cached_property
    def _shortened_names(self) -> set[str]:
        names = (
            (stem + suffix, build_output_name(stem, suffix))
            for stem in self._current_stems
            for suffix in OUTPUT_SUFFIXES
        )
        return {name for full_name, name in names if name != full_name}

    @cached_property
    def _input_names(self) -> set[str]:
        file_names = {Path(path).name for path in self._input_paths}
        return file_names | set(map(get_stem, file_names))

    @cached_property
    def _input_paths_by_id(self) -> dict[InputId, str]:
        return {compute_input_id(path): path for path in self._input_paths}

    @cached_property
    def _name_hashes(self) -> dict[str, set[str]]:
        """Map the hash of each input directory to the hashes of all names in it."""
        name_hashes = {}
        for directory in map(os.path.realpath, {Path(path).parent for path in self._input_paths}):
            with suppress(OSError):
                name_hashes[hash_path(directory)] = set(map(hash_path, os.listdir(directory)))  # noqa: PTH208
        return name_hashes
