"""The table, JSON and plots of `fpfilters evaluate`."""

import io
import json
import math
from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from fpfilters import evaluation
from fpfilters.atomic_write import check_directory_writable, write_atomically
from fpfilters.batch.overwrite_policy import OverwritePolicy
from fpfilters.cli.console import escape_text
from fpfilters.evaluation import Evaluation
from fpfilters.io.writing import SOFTWARE_NAME

_TABLE_NAME, _JSON_NAME = "table.txt", "results.json"
_PLOT_FUNCTIONS = {"det.png": evaluation.plot_det, "cmc.png": evaluation.plot_cmc, "nfiq2.png": evaluation.plot_nfiq2}
_CONSOLE_WIDTH = 1000  # Characters; wide enough that no table row wraps.


def check_report_writable(directory: Path, policy: OverwritePolicy) -> None:
    """Raise `OSError` if the report cannot be written, so that the command fails before the evaluation runs."""
    for name in _TABLE_NAME, _JSON_NAME, *_PLOT_FUNCTIONS:
        policy.check_replaceable(directory / name)
    check_directory_writable(directory)


def write_report(directory: Path, results: Mapping[str, Evaluation], settings: Mapping[str, Any]) -> None:
    """Print the table, and write it with the JSON document and the plots. The first result is the baseline."""
    baseline = next(iter(results.values()))
    summaries = {name: _summarize_result(result, baseline) for name, result in results.items()}
    table = _format_table(summaries)
    print(table, end="")
    write_atomically(directory / _TABLE_NAME, table.encode())
    document = {**settings, "methods": summaries, "pairs": baseline.pairs.tolist()}
    document["genuine"] = baseline.is_genuine.tolist()
    write_atomically(directory / _JSON_NAME, json.dumps(document, allow_nan=False).encode())
    is_unmeasured = {"cmc.png": baseline.ranks is None, "nfiq2.png": baseline.nfiq2 is None}
    for name, plot_results in _PLOT_FUNCTIONS.items():
        if is_unmeasured.get(name):
            (directory / name).unlink(missing_ok=True)  # A plot of an earlier report would be misleading.
        else:
            buffer = io.BytesIO()
            plot_results(results).savefig(buffer, format="png", metadata={"Software": SOFTWARE_NAME})
            write_atomically(directory / name, buffer.getvalue())


def _summarize_result(result: Evaluation, baseline: Evaluation) -> dict[str, Any]:
    eer, change = evaluation.eer_interval(result), evaluation.eer_difference(result, baseline)
    summary: dict[str, Any] = {
        "eer": eer.value,
        "eer_interval": [eer.low, eer.high],
        "eer_change": change.value,
        "eer_change_interval": [change.low, change.high],
        "fmr100": result.fmr100,
        "fmr1000": result.fmr1000,
        "rejected": result.rejected,
    }
    if result.ranks is not None:
        summary["cmc"] = result.cmc.tolist()
    if result.nfiq2 is not None:
        summary["nfiq2"] = result.nfiq2.tolist()
    if result.fidelity is not None:
        rows = [asdict(metrics) for metrics in result.fidelity]
        means = {key: float(np.mean([row[key] for row in rows])) for key in rows[0]}
        summary["truth"] = {key: mean if math.isfinite(mean) else None for key, mean in means.items()}
    return summary | {"scores": result.scores.tolist()}


def _format_cells(summary: Mapping[str, Any], *, is_baseline: bool) -> dict[str, str]:
    cells = {"EER % (95%)": "{:.2f} ({:.1f} to {:.1f})".format(summary["eer"], *summary["eer_interval"])}
    change = "{:+.2f} ({:+.1f} to {:+.1f})".format(summary["eer_change"], *summary["eer_change_interval"])
    cells["Change (95%)"] = "" if is_baseline else change
    cells |= {"FMR100": f"{summary['fmr100']:.1f}", "FMR1000": f"{summary['fmr1000']:.1f}"}
    if cmc := summary.get("cmc"):
        cells |= {f"Rank {rank}": f"{cmc[rank - 1]:.1f}" for rank in (1, 5) if rank < len(cmc)}
    if "nfiq2" in summary:
        cells["NFIQ 2"] = f"{np.mean(summary['nfiq2']):.1f}"
    if metrics := summary.get("truth"):
        cells["PSNR"] = f"{math.inf if metrics['psnr'] is None else metrics['psnr']:.1f}"
        cells |= {key.title(): f"{metrics[key]:.3f}" for key in ("jaccard", "dice")}
        cells |= {key.title(): f"{metrics[f'minutiae_{key}']:.1f}" for key in ("gained", "lost")}
    return cells


def _format_table(summaries: Mapping[str, Mapping[str, Any]]) -> str:
    baseline = next(iter(summaries))
    rows = {name: _format_cells(summary, is_baseline=name == baseline) for name, summary in summaries.items()}
    table = Table("Method", box=box.MARKDOWN, show_edge=False, pad_edge=False)
    for title in rows[baseline]:
        table.add_column(title, justify="right")
    for name, cells in rows.items():
        table.add_row(Text(escape_text(name)), *cells.values())
    buffer = io.StringIO()
    Console(file=buffer, width=_CONSOLE_WIDTH, color_system=None).print(table)
    return buffer.getvalue()
