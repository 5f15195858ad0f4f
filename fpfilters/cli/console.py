"""Messages and progress bars. They go to stderr, so that stdout holds only results."""

import sys
import unicodedata

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn

from fpfilters.batch.errors import Failure, OutputExistsError, RawSizeRequiredError

_UNPRINTABLE_CATEGORIES = {"Cc", "Cs", "Zl", "Zp"}  # Controls, surrogates, and line and paragraph separators.
_BIDI_CONTROL_CLASSES = {"LRE", "RLE", "LRO", "RLO", "PDF", "LRI", "RLI", "FSI", "PDI"}
_ERROR_HINTS: dict[type[Exception], str] = {
    OutputExistsError: " Choose another output path, or pass --overwrite.",
    RawSizeRequiredError: " Pass --raw-size WIDTHxHEIGHT.",
}


def escape_text(text: str) -> str:
    """Replace characters that control a terminal or cannot be encoded with their escape sequences."""
    return "".join(
        ascii(character)[1:-1]
        if unicodedata.category(character) in _UNPRINTABLE_CATEGORIES
        or unicodedata.bidirectional(character) in _BIDI_CONTROL_CLASSES
        else character
        for character in text
    )


def print_message(message: str) -> None:
    print(escape_text(message), file=sys.stderr)


def print_failure(failure: Failure) -> None:
    """Print an error, with the command-line option that resolves it if there is one."""
    print_message(f"error: {failure.message}{_ERROR_HINTS.get(failure.error_type, '')}")


def format_count(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def create_progress_bar() -> Progress:
    """Return a progress bar that is shown only on a terminal, and erased when it ends."""
    return Progress(
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        MofNCompleteColumn(),
        TimeRemainingColumn(),
        console=Console(stderr=True, soft_wrap=True, highlight=False),
        disable=not sys.stderr.isatty(),
        redirect_stdout=sys.stdout.isatty(),
        transient=True,
    )
