"""Atomic file replacement through a temporary file in the same directory, without widening permissions."""

import hashlib
import os
import secrets
import stat
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

MAX_NAME_BYTES = 255
"""The longest file name on common file systems."""

_TEMP_SUFFIX = ".fpfilters-partial"
_TOKEN_BYTES = 4
_MAX_TEMP_STEM_BYTES = MAX_NAME_BYTES - len(f"..{'00' * _TOKEN_BYTES}{_TEMP_SUFFIX}")


def write_atomically(path: Path, content: bytes, *, input_path: Path | None = None) -> None:
    """Write `content` to `path`. After a kill or a full disk, `path` holds its old or its new content, complete.

    The file gets no permission that the umask, the file it replaces or the file `input_path` withholds.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    temp_path = path.with_name(f".{_get_temp_stem(path.name)}.{secrets.token_hex(_TOKEN_BYTES)}{_TEMP_SUFFIX}")
    references = [input_path.stat()] if input_path else []
    with suppress(FileNotFoundError):
        references.append(path.stat())
    try:
        mode = _create_restricted_file(temp_path, references)
        temp_path.write_bytes(content)
        if not mode & stat.S_IWUSR and os.name == "posix":  # Windows could not replace a read-only file later.
            with suppress(OSError):  # File systems without permissions reject chmod.
                temp_path.chmod(stat.S_IMODE(temp_path.stat().st_mode) & ~stat.S_IWUSR)
        temp_path.replace(path)
    except BaseException as error:
        with suppress(OSError):
            temp_path.unlink()
        if isinstance(error, OSError):
            error.filename = str(path)
        raise


def _create_restricted_file(path: Path, references: Sequence[os.stat_result]) -> int:
    """Create an empty file that its owner can write, and return the mode that `references` allow it."""
    mode = _compute_allowed_mode(references, None)
    path.touch(mode | stat.S_IWUSR, exist_ok=False)
    # The group is known only now. The file is created again, because chmod would not revoke open descriptors.
    group_mode = _compute_allowed_mode(references, path.stat().st_gid)
    if group_mode != mode:
        path.unlink()
        path.touch(group_mode | stat.S_IWUSR, exist_ok=False)
    return group_mode


def _compute_allowed_mode(references: Sequence[os.stat_result], group_id: int | None) -> int:
    """Intersect the modes of `references`. A group other than a reference's gets only what that grants to all users."""
    mode = 0o666
    for reference in references:
        mode &= reference.st_mode
        if group_id not in (None, reference.st_gid):
            mode &= ~stat.S_IRWXG | (reference.st_mode & stat.S_IRWXO) << 3
    return mode | stat.S_IRUSR


def _get_temp_stem(name: str) -> str:
    """Return `name`, or its hash if the temporary file's name would be too long."""
    encoded_name = os.fsencode(name)
    return name if len(encoded_name) <= _MAX_TEMP_STEM_BYTES else hashlib.sha256(encoded_name).hexdigest()


def check_directory_writable(directory: Path) -> None:
    """Raise `OSError` unless files can be created in `directory`, or in its nearest existing ancestor."""
    existing_path = next((path for path in (directory, *directory.parents) if os.path.lexists(path)), directory)
    try:
        tempfile.TemporaryFile(dir=existing_path, prefix=".").close()
    except OSError as error:
        raise OSError(error.errno, f"cannot write to this directory ({error.strerror})", str(directory)) from error


def remove_temp_files(directory: Path) -> None:
    """Delete the temporary files of killed writers.

    A temporary file whose target does not exist is kept, because a concurrent run may still be writing it.
    """
    with suppress(OSError):
        names = os.listdir(directory)  # noqa: PTH208  Strings need less memory than paths.
        if temp_names := [name for name in names if name.endswith(_TEMP_SUFFIX)]:
            existing_stems = set(map(_get_temp_stem, names))
            for name in temp_names:
                if name[1:].rsplit(".", 2)[0] in existing_stems:
                    (directory / name).unlink(missing_ok=True)
