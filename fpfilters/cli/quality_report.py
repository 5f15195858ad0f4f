"""The page that `fpfilters assess --report` writes."""

import base64
import heapq
import io
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

from PIL import Image

from fpfilters.analysis_display import render_overlay
from fpfilters.atomic_write import check_directory_writable, write_atomically
from fpfilters.batch.assess_job import AssessJob, Row
from fpfilters.batch.jobs import PageResult
from fpfilters.batch.overwrite_policy import OverwritePolicy
from fpfilters.cli.console import escape_text

WORST_PRINT_COUNT = 24
BIN_WIDTH = 5
BIN_COUNT = 100 // BIN_WIDTH
_TEMPLATE_PATH = Path(__file__).with_name("quality_report.html")
_GENERATOR_TAG, _HEADER_LENGTH = b'<meta name="generator" content="fpfilters">', 256


@dataclass(order=True)
class _Entry:
    priority: tuple[bool, float, int]
    """It is highest for the worst print: unusable, of low score, and early in the batch."""
    row: Row = field(compare=False)
    result: PageResult = field(compare=False)


def _find_conflict(path: Path) -> str | None:
    if not path.is_file():
        return "is not a regular file"
    with path.open("rb") as file:
        return None if _GENERATOR_TAG in file.read(_HEADER_LENGTH) else "fpfilters did not write"


class QualityReport:
    """Accumulates the rows of a batch in constant memory. The constructor checks that `path` may be written."""

    def __init__(self, path: Path, policy: OverwritePolicy, min_score: float) -> None:
        if path.suffix.lower() not in (".html", ".htm"):
            raise ValueError(f"--report is {path}, but a file name that ends in .html is needed.")
        policy.check_replaceable(path, find_conflict=_find_conflict)
        check_directory_writable(path.parent)
        self._path, self._min_score = path, min_score
        self._bin_counts = Counter[tuple[int, bool]]()
        self._defect_counts = Counter[tuple[str, bool]]()
        self._score_sum = 0.0
        self._worst_entries: list[_Entry] = []

    def add_row(self, row: Row, result: PageResult) -> None:
        self._bin_counts[min(int(row["score"] // BIN_WIDTH), BIN_COUNT - 1), row["usable"]] += 1
        self._defect_counts.update((code, row["usable"]) for code in row["defects"])
        self._score_sum += row["score"]
        priority = not row["usable"], -row["score"], -self._bin_counts.total()
        heapq.heappush(self._worst_entries, _Entry(priority, row, result))
        if len(self._worst_entries) > WORST_PRINT_COUNT:
            heapq.heappop(self._worst_entries)

    def write_page(self, job: AssessJob, failure_count: int) -> None:
        """Read the worst prints again with `job`, and write the page with no wider permissions than their files."""
        import jinja2  # Only this option needs it.

        entries = sorted(self._worst_entries, reverse=True)
        bins = [(self._bin_counts[index, False], self._bin_counts[index, True]) for index in range(BIN_COUNT)]
        codes = {code for code, _ in self._defect_counts}
        defects = [(code, self._defect_counts[code, False], self._defect_counts[code, True]) for code in codes]
        template = jinja2.Template(_TEMPLATE_PATH.read_text(encoding="utf-8"), autoescape=True, trim_blocks=True)
        text = template.render(
            print_count=self._bin_counts.total(),
            unusable_count=sum(count for count, _ in bins),
            failure_count=failure_count,
            mean_score=self._score_sum / max(self._bin_counts.total(), 1),
            min_score=self._min_score,
            bins=bins,
            bin_width=BIN_WIDTH,
            max_bin_count=max(1, *map(sum, bins)),
            defects=sorted(defects, key=lambda item: (-item[1], -item[2], item[0])),
            prints=[(escape_text(entry.row["file"]), entry.row, _encode_overlay(job, entry)) for entry in entries],
        )
        paths = [entry.result.input_file.path for entry in entries]
        most_private = min(filter(Path.is_file, paths), key=lambda path: path.stat().st_mode & 0o044, default=None)
        write_atomically(self._path, text.encode(), input_path=most_private)


def _encode_overlay(job: AssessJob, entry: _Entry) -> str | None:
    """Return the overlay as a JPEG in base64, or None if the file has been removed or replaced since."""
    try:
        with entry.result.input_file.open_pages() as pages:
            fingers, _ = job.compute_page(job.read_page(pages, entry.result))
        finger, analysis = fingers[entry.row["finger"] - 1]
    except (OSError, IndexError):
        return None
    overlay = render_overlay(Image.fromarray(finger.page.pixels), analysis.mask, analysis.minutiae)
    overlay.save(buffer := io.BytesIO(), "JPEG", quality=88, subsampling=0)
    return base64.b64encode(buffer.getvalue()).decode()
