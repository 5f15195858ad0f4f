"""Conditions that do not fail a file, but that the user must be told about."""

from dataclasses import dataclass
from enum import Enum, auto


class NoticeType(Enum):
    BLANK_OUTPUT = auto()
    EMPTY_TEMPLATE = auto()
    TRUNCATED_TEMPLATE = auto()
    DPI_TAG_MISMATCH = auto()
    DEFAULT_DPI = auto()
    RESAMPLED = auto()
    STALE_OUTPUT = auto()


@dataclass(frozen=True)
class Notice:
    notice_type: NoticeType
    message: str
