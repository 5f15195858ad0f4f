"""An output directory in which every output is written atomically and records its provenance."""

import os
import stat
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image

from fpfilters.atomic_write import check_directory_writable, write_atomically
from fpfilters.batch.input_file import InputFile
from fpfilters.batch.output_names import TEMPLATE_SUFFIXES
from fpfilters.batch.overwrite_policy import OverwritePolicy
from fpfilters.batch.provenance import Provenance, build_provenance, read_provenance
from fpfilters.batch.sidecars import get_sidecar_path
from fpfilters.io import Page, encode_image, imread
from fpfilters.io.raster import open_raster

# Two enhancements of one print correlate near 1, and those of two impressions of one finger near 0.
_MIN_SAME_PRINT_CORRELATION = 0.5


@dataclass(frozen=True)
class OutputDirectory:
    """The directory `path`. File names are relative to it, and may include subdirectories."""

    path: Path
    policy: OverwritePolicy

    def create(self, inputs: Iterable[Path] = ()) -> None:
        """Create the directory, with no wider permissions than the directories in `inputs`, and check write access."""
        check_directory_writable(self.path)
        self.path.mkdir(_compute_directory_mode(filter(Path.is_dir, inputs)), parents=True, exist_ok=True)

    def check_writable(self, name: str, input_file: InputFile | None = None, pixels: np.ndarray | None = None) -> None:
        """Raise `FileExistsError` if the policy protects the file `name`.

        An earlier output is replaceable if its input had the path or the content of `input_file`. Version 0.6 recorded
        neither, so its outputs are compared with the new `pixels` once those are provided.
        """

        def find_conflict(path: Path) -> str | None:
            existing = read_provenance(path)
            if existing is None:
                return "fpfilters did not write"
            if existing.input_id is not None:
                new = build_provenance(input_file) if input_file else Provenance()
                is_same_input = new.input_id == existing.input_id or new.content_hash == existing.content_hash
            else:
                is_same_input = existing.output_hash is None or pixels is None or _shows_same_print(path, pixels)
            return None if is_same_input else "was computed from another input"

        input_path = input_file.path if input_file else None
        self.policy.check_replaceable(self.path / name, input_path=input_path, find_conflict=find_conflict)

    def find_up_to_date(self, name: str, provenance: Provenance) -> Provenance | None:
        """Return the provenance of the file `name` if recomputing it would change nothing, and otherwise None."""
        existing = None if self.policy.overwrite else read_provenance(self.path / name)
        is_up_to_date = existing and existing.output_hash == provenance.output_hash and _is_complete(self.path / name)
        return existing if is_up_to_date else None

    def write_page(
        self, name: str, page: Page, input_file: InputFile | None = None, provenance: Provenance | None = None
    ) -> None:
        """Write `page` in the format of the suffix of `name`, with no wider permissions than `input_file`."""
        path, record = self.path / name, (provenance or Provenance()).format_record()
        content = encode_image(
            page.pixels, path.suffix, dpi=page.tagged_dpi, finger_position=page.finger_position, software=record
        )
        self._create_subdirectories(name, input_file)
        write_atomically(path, content, input_path=input_file.path if input_file else None)

    def write_template(self, name: str, content: bytes, input_file: InputFile, provenance: Provenance) -> None:
        """Write a minutiae template. Its sidecar is written first, so that an interruption never leaves it without."""
        self._create_subdirectories(name, input_file)
        path = self.path / name
        sidecar_path = get_sidecar_path(path, content)
        previous_sidecar_path = get_sidecar_path(path, path.read_bytes()) if path.is_file() else sidecar_path
        sidecar_path.parent.mkdir(_compute_directory_mode([path.parent]), exist_ok=True)
        write_atomically(sidecar_path, provenance.format_record().encode(), input_path=input_file.path)
        write_atomically(path, content, input_path=input_file.path)
        if previous_sidecar_path != sidecar_path:
            previous_sidecar_path.unlink(missing_ok=True)

    def _create_subdirectories(self, name: str, input_file: InputFile | None) -> None:
        self.path.stat()  # A remote worker that does not share the directory must fail, not create a local one.
        path = self.path / name
        if input_file and not path.parent.exists():
            # The subdirectories mirror the last directories of the input's path.
            input_directories = Path(os.path.abspath(input_file.path)).parents  # noqa: PTH100  Links are not resolved.
            for level in reversed(range(len(Path(name).parts) - 1)):
                path.parents[level].mkdir(_compute_directory_mode([input_directories[level]]), exist_ok=True)


def _compute_directory_mode(input_directories: Iterable[Path]) -> int:
    mode = 0o777
    for directory in input_directories:
        mode &= directory.stat().st_mode
    return mode | stat.S_IRWXU


def _is_complete(path: Path) -> bool:
    """A power failure or an interrupted copy can truncate even a file that was written atomically."""
    try:
        if path.suffix == ".png":  # Verifying the checksums is much faster than decoding.
            with path.open("rb") as file:
                open_raster(file).verify()
        elif path.suffix not in TEMPLATE_SUFFIXES.values():  # A truncated template has no sidecar.
            imread(path)
    except (OSError, SyntaxError):
        return False
    return True


def _shows_same_print(path: Path, pixels: np.ndarray) -> bool:
    """Whether the output at `path` has the ridges of `pixels`, or has none that could be lost."""
    try:
        existing = imread(path)
    except OSError:
        return True
    if np.ptp(existing) == 0:
        return True
    size = min(existing.shape, pixels.shape)[::-1]
    # Gradients are compared, because the outlines of two different prints correlate.
    first, second = (
        np.concatenate([np.diff(plane, axis=axis).ravel() for axis in (0, 1)])
        for plane in (np.asarray(Image.fromarray(image).resize(size), np.float32) for image in (existing, pixels))
    )
    return bool(abs(first @ second) > _MIN_SAME_PRINT_CORRELATION * np.linalg.norm(first) * np.linalg.norm(second))
