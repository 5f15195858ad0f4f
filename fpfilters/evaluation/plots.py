"""Plots that compare methods. They need matplotlib, and do not use pyplot's global state."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from fpfilters.evaluation.error_rates import det_curve
from fpfilters.evaluation.results import Evaluation
from fpfilters.optional_imports import import_optional

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def plot_det(results: Mapping[str, Evaluation]) -> "Figure":
    """Plot FNMR against FMR for each named method, on logarithmic axes. Rates of 0 are omitted."""
    figure, axes = _create_figure("False match rate (%)", "False non-match rate (%)")
    for result in results.values():
        fmr, fnmr = det_curve(result.genuine, result.impostor)
        is_positive = (fmr > 0) & (fnmr > 0)
        axes.plot(fmr[is_positive], fnmr[is_positive], marker=".", markersize=2)
    max_pair_count = max(len(result.scores) for result in results.values())
    max_genuine_count = max(len(result.genuine) for result in results.values())
    axes.set(xlim=(50 / max_pair_count, 100), ylim=(50 / max_genuine_count, 100))
    axes.set(xscale="log", yscale="log")
    for axis in axes.xaxis, axes.yaxis:
        axis.set_major_formatter("{x:g}")
    _add_legend(axes, [f"{name}, EER {result.eer:.2f}%" for name, result in results.items()])
    return figure


def plot_cmc(results: Mapping[str, Evaluation]) -> "Figure":
    """Plot the rank-k identification rate of each named method. Needs `identify=True`."""
    figure, axes = _create_figure("Rank", "Identification rate (%)")
    for result in results.values():
        axes.plot(np.arange(1, result.finger_count + 1), result.cmc, marker=".")
    axes.locator_params(axis="x", integer=True)
    _add_legend(axes, list(results))
    return figure


def plot_nfiq2(results: Mapping[str, Evaluation]) -> "Figure":
    """Plot a histogram of NFIQ 2 scores for each named method. Needs `nfiq2=True`."""
    figure, axes = _create_figure("NFIQ 2 score", "Prints")
    for name, result in results.items():
        if result.nfiq2 is None:
            raise ValueError(f"results[{name!r}] has no NFIQ 2 scores. Pass nfiq2=True to evaluate.")
        axes.stairs(*np.histogram(result.nfiq2, bins=10, range=(0, 100)), linewidth=1.5)
    _add_legend(axes, list(results))
    return figure


def _create_figure(x_label: str, y_label: str) -> tuple["Figure", Any]:
    figure_module = import_optional("matplotlib.figure", "evaluation")
    figure = figure_module.Figure(figsize=(6.4, 4.8), dpi=130, layout="constrained")
    axes = figure.add_subplot(xlabel=x_label, ylabel=y_label)
    axes.grid(alpha=0.3)
    return figure, axes


def _add_legend(axes: Any, labels: list[str]) -> None:
    """Show `labels` literally, including those with a leading underscore or a dollar sign."""
    for text in axes.legend([*axes.lines, *axes.patches], labels).get_texts():
        text.set_parse_math(False)
