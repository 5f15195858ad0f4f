"""Output formatting for the benchmarks."""

import os
import platform
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any


def format_markdown_table(header: Sequence[str], rows: Iterable[Sequence[Any]]) -> str:
    def format_cell(value: Any) -> str:
        return "" if value is None else f"{value:.2f}" if isinstance(value, float) else str(value)

    return "\n".join(f"| {' | '.join(map(format_cell, row))} |" for row in [header, ["---"] * len(header), *rows])


def describe_hardware() -> str:
    cpuinfo = Path("/proc/cpuinfo")
    match = re.search(r"model name\s*: (.*)", cpuinfo.read_text()) if cpuinfo.exists() else None
    return f"{match[1] if match else platform.processor()}, {os.cpu_count()} cores, {platform.system()}"
