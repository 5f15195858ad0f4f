"""The one rule, for every command, that decides which existing files an output may replace."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from fpfilters.batch.errors import OutputExistsError, OutputPathError


def canonicalize_path(path: Path) -> str:
    """Return the same string for every path to one file, on case-insensitive file systems too."""
    return os.path.realpath(path).casefold()


@dataclass(frozen=True)
class OverwritePolicy:
    """An input is never replaced. Any other file is replaced if `overwrite` is set or nothing would be lost.

    Attributes
    ----------
    protected_paths : frozenset of str
        The canonical paths of the inputs.
    overwrite : bool
        Whether to replace files that are not inputs unconditionally.
    """

    protected_paths: frozenset[str] = frozenset()
    overwrite: bool = False

    def check_replaceable(
        self,
        path: Path,
        *,
        input_path: Path | None = None,
        find_conflict: Callable[[Path], str | None] = lambda path: "already exists",
    ) -> None:
        """Raise `OutputPathError` or `OutputExistsError` unless `path` may be written.

        Parameters
        ----------
        input_path : Path, optional
            The input from which `path` is computed.
        find_conflict : callable, optional
            Returns why the existing file must be kept, as a relative clause, or None if replacing it loses nothing.
        """
        if not path.exists():
            return
        action = f"{input_path} would overwrite" if input_path else "Refusing to overwrite"
        if (input_path and path.samefile(input_path)) or canonicalize_path(path) in self.protected_paths:
            raise OutputPathError(f"{action} {path}, which is an input. Choose another output path.")
        if path.is_dir():
            raise OutputPathError(f"{action} {path}, which is a directory. Choose another output path.")
        if not self.overwrite and path.stat().st_size and (conflict := find_conflict(path)):
            raise OutputExistsError(f"{action} {path}, which {conflict}.")
