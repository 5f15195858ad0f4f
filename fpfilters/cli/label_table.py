"""The CSV table that assigns a quality class to each print for `fpfilters fit`."""

import csv
import io
import re
import unicodedata
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path, PurePosixPath

_REQUIRED_COLUMNS = ("file", "label")
_DELIMITERS = ",;\t"


def read_labels(table_path: Path, paths: Sequence[Path], classes: Sequence[str]) -> dict[Path, str]:
    """Return the class of each file in `paths` that the table labels.

    A row identifies its file by any trailing components of its path, with or without the suffix, that match only it.
    """
    paths_by_tail = defaultdict(list)
    for path in paths:
        parts = _split_normalized_path(path.absolute().as_posix())
        for start in range(len(parts)):
            for tail in {parts[start:], (*parts[start:-1], PurePosixPath(parts[-1]).stem)}:
                paths_by_tail[tail].append(path)

    labels: dict[Path, str] = {}
    for line_number, file_cell, label_cell in _read_rows(table_path):
        location = f"{table_path}, line {line_number}"
        label = " ".join(re.split(r"[\s_-]+", label_cell.casefold()))
        # An unbalanced quote or a different delimiter moves the label into the file cell, which is an error.
        if not label and not any(character in file_cell for character in "\n" + _DELIMITERS):
            continue
        if label not in classes:
            raise ValueError(f"{location}: the label is {label_cell!r}, but one of {', '.join(classes)} is required.")
        matches = paths_by_tail.get(_split_normalized_path(file_cell), [])
        if len(matches) != 1:
            cause = f"matches both {matches[0]} and {matches[1]}" if matches else "is not among the inputs"
            raise ValueError(f"{location}: the file {file_cell!r} {cause}.")
        if labels.setdefault(matches[0], label) != label:
            raise ValueError(f"{location}: {file_cell!r} is {label} here, but {labels[matches[0]]} in an earlier row.")
    if not labels:
        raise ValueError(f"{table_path} has no row with a label.")
    return labels


def _split_normalized_path(path: str) -> tuple[str, ...]:
    return PurePosixPath(unicodedata.normalize("NFC", path).casefold().replace("\\", "/")).parts


def _read_rows(table_path: Path) -> list[tuple[int, str, str]]:
    """Return (line number, file cell, label cell) of each row after the header."""
    try:
        text = table_path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise ValueError(f"{table_path} is not UTF-8 text. Save it as 'CSV UTF-8'.") from None
    for delimiter in _DELIMITERS:
        reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
        try:
            rows = [(reader.line_num, [cell.strip() for cell in row]) for row in reader]
        except csv.Error as error:
            raise ValueError(f"{table_path}, line {reader.line_num}: {error}.") from None
        for row_index, (_, row) in enumerate(rows):
            header = [cell.casefold() for cell in row]
            if all(header.count(column) == 1 for column in _REQUIRED_COLUMNS):
                records = ((number, dict(zip(header, cells, strict=False))) for number, cells in rows[row_index + 1 :])
                return [(number, record.get("file", ""), record.get("label", "")) for number, record in records]
    raise ValueError(f"{table_path} requires a header row with one column named file and one named label.")
