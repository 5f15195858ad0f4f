"""The errors that a caller can resolve by changing an option, and the form in which workers report errors."""

from dataclasses import dataclass


class OutputExistsError(FileExistsError):
    """An output would replace a file, and `overwrite` is not set."""


class OutputPathError(FileExistsError):
    """An output path is unusable whatever `overwrite` says: it is an input, or has the wrong file type."""


class RawSizeRequiredError(ValueError, OSError):
    """An input is headerless, and `raw_size` is not set."""


@dataclass(frozen=True)
class Failure:
    """A picklable summary of an exception."""

    message: str
    error_type: type[Exception] = Exception


def format_error(error: BaseException) -> str:
    """Return the message of `error`, without the errno prefix of an `OSError`."""
    if isinstance(error, OSError) and error.strerror and error.filename:
        return f"{error.filename}: {error.strerror}"
    return str(error) or type(error).__name__
