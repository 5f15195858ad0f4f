"""Fuzzy c-means classification into the paper's five quality classes."""

import json
import os
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from functools import cache, cached_property
from pathlib import Path
from typing import Any

import numpy as np

from fpfilters import validation
from fpfilters.atomic_write import write_atomically
from fpfilters.backend import Array, Table, empty, scalar_kernel, to_host
from fpfilters.batching import Batch
from fpfilters.quality.clustering import CLASS_COUNT, Clusters, cross_validate, fit_labeled, fit_unlabeled
from fpfilters.quality.features import (
    ALL_FEATURES,
    FAST_FEATURES,
    FEATURE_VERSION,
    SELECTED_FEATURES,
    QualityFeatures,
    select_table_columns,
)
from fpfilters.ridge_field import estimate_ridge_field
from fpfilters.stack import Stack

LABELS = ("dry", "normal dry", "good", "normal wet", "wet")

FORMAT, VERSIONS = "fpfilters quality model", range(1, FEATURE_VERSION + 1)
MAX_FILE_BYTES = 1 << 20
# Far above any feature value, and its square is finite in float32.
MAX_MAGNITUDE = 1e12
MIN_PRINT_COUNT = 2 * CLASS_COUNT


@scalar_kernel
def _compute_memberships(
    n: int, y: int, x: int, table: Array, column_indices: Array, model: Array, output: Array
) -> None:
    """Memberships for fuzziness m = 2. The rows of `model` are the means, the scales and the cluster centers."""
    total = 0.0
    for cluster in range(CLASS_COUNT):
        # Avoids division by zero: a sample at a center has membership 1.
        squared_distance = 1e-20
        for feature in range(column_indices.shape[0]):
            difference = (table[n, column_indices[feature]] - model[0, feature]) / model[1, feature] - model[
                2 + cluster, feature
            ]
            squared_distance += difference * difference
        output[n, cluster] = 1.0 / min(squared_distance, 1e30)
        total += output[n, cluster]
    for cluster in range(CLASS_COUNT):
        output[n, cluster] /= total


def _check_feature_names(names: Any) -> tuple[str, ...]:
    names = (names,) if isinstance(names, str) else tuple(names)
    if not names or not all(name in ALL_FEATURES for name in names) or len(set(names)) < len(names):
        raise ValueError(f"features is {names!r}, but different names from {', '.join(ALL_FEATURES)} are needed.")
    return names


def _check_version(version: Any) -> int:
    if version not in VERSIONS:
        raise ValueError(f"it has version {version!r}, and this release reads versions 1 to {FEATURE_VERSION}")
    return int(version)


def check_labels(labels: Sequence[str], count: int) -> np.ndarray:
    """Validate `labels` and return the index of each in LABELS."""
    if len(labels) != count:
        raise ValueError(f"labels has {len(labels)} entries, but there are {count} prints.")
    for label in labels:
        if label not in LABELS:
            raise ValueError(f"labels holds {label!r}, but each must be one of {', '.join(LABELS)}.")
    return np.array([LABELS.index(label) for label in labels], int)


def compute_feature_table(
    images: Any, names: tuple[str, ...], dpi: float | None, light_ridges: bool | None = None
) -> np.ndarray:
    """Return one row per image, with the first columns of ALL_FEATURES up to all `names`. Undefined values are 0."""

    def compute_rows(stack: Stack) -> list[Array]:
        features = QualityFeatures(stack.resampled, estimate_ridge_field(stack.resampled))
        return list(to_host(features.get_table(FAST_FEATURES + names)))

    batch = Batch(images, dpi=dpi, light_ridges=light_ridges)
    return np.array(batch.assemble_flat_list(batch.map_stacks(compute_rows)), np.float64)


@dataclass(frozen=True)
class QualityModel:
    """Five fuzzy clusters of prints, from dry to wet. Create one with `fit` or `load`.

    Attributes
    ----------
    features : tuple of str
        The features that are clustered.
    means, scales : tuple of float
        Standardization of each feature: (value - mean) / scale. A larger scale gives a feature less weight.
    centres : tuple of tuple of float
        Cluster centers in standardized units, from dry to wet.
    version : int
        The version of the feature definitions that the model was fitted to, and with which it is always evaluated.
    cross_validated_error : float or None
        If `fit` had labels, the percentage of prints that a model fitted without them labels differently (5 folds).
    """

    features: tuple[str, ...]
    means: tuple[float, ...]
    scales: tuple[float, ...]
    centres: tuple[tuple[float, ...], ...]
    version: int = FEATURE_VERSION
    cross_validated_error: float | None = None

    def __post_init__(self) -> None:
        _check_version(self.version)
        if self.cross_validated_error is not None:
            validation.check_number(self.cross_validated_error, "cross_validated_error", 0, 100)
        rows = [self.means, self.scales, *self.centres]
        width = len(_check_feature_names(self.features))
        if len(self.centres) != CLASS_COUNT or any(len(row) != width for row in rows):
            raise ValueError(
                f"means, scales and each of {CLASS_COUNT} centres need a number for each of {width} features"
            )
        if not (np.abs(np.array(rows, float)) < MAX_MAGNITUDE).all() or min(self.scales) < 1 / MAX_MAGNITUDE:
            raise ValueError(
                f"means, scales and centres must be finite with a magnitude below {MAX_MAGNITUDE:g},"
                " and scales must be positive"
            )

    @classmethod
    def fit(
        cls,
        images: Any,
        *,
        labels: Sequence[str] | None = None,
        features: Sequence[str] = SELECTED_FEATURES,
        dpi: float | None = None,
        light_ridges: bool | None = None,
    ) -> "QualityModel":
        """Fit the five classes to one sensor's prints, by a stabilized form of Sharma and Dey's method.

        Parameters
        ----------
        images : stack or list of prints
            At least ten distinct prints. Images without foreground are skipped.
        labels : sequence of str, optional
            A class for each image, of at least two classes. The centers are then the class means. Without labels,
            the prints are clustered in order of moisture, so even a set of good prints has a "dry" cluster.
        features : sequence of str, optional
            By default the seven that the paper selects.
        dpi, light_ridges
            As for `fpfilters.enhance`.
        """
        names = _check_feature_names(features)
        table = compute_feature_table(images, names, dpi, light_ridges)
        classes = None if labels is None else check_labels(labels, len(table))
        has_print = np.array([row[ALL_FEATURES.index("uniformity")] > 0 for row in table], bool)
        if has_print.sum() < MIN_PRINT_COUNT:
            raise ValueError(f"images holds {has_print.sum()} prints, but fitting needs at least {MIN_PRINT_COUNT}.")
        values = table[has_print][:, [ALL_FEATURES.index(name) for name in names]]
        if (distinct_count := len(np.unique(values, axis=0))) < MIN_PRINT_COUNT:
            raise ValueError(f"images holds {distinct_count} distinct prints, but {MIN_PRINT_COUNT} are needed.")
        if classes is None:
            return build_model(names, fit_unlabeled(values, names, table[has_print, ALL_FEATURES.index("moisture")]))
        classes = classes[has_print]
        if np.ptp(classes) == 0:
            raise ValueError(f"labels gives every print the class {LABELS[classes[0]]!r}, but two classes are needed.")
        error = 100 * float(np.mean(cross_validate(values, names, classes) != classes))
        return build_model(names, fit_labeled(values, names, classes), error)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model as versioned JSON. A failed write leaves an existing file unchanged."""
        stored = {"format": FORMAT, "version": self.version} | asdict(self)
        stored = {key: value for key, value in stored.items() if value is not None}
        write_atomically(Path(path), (json.dumps(stored, indent=2) + "\n").encode())

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> "QualityModel":
        """Read a file written by `save`. Any other content raises a ValueError that names `path`."""
        with Path(path).open("rb") as file:
            text = file.read(MAX_FILE_BYTES)
        try:
            stored = json.loads(text)
            if stored["format"] != FORMAT:
                raise ValueError(f"its format is {stored['format']!r}")
            version = _check_version(stored["version"])
            rows = [tuple(map(float, row)) for row in (stored["means"], stored["scales"], *stored["centres"])]
            names = _check_feature_names(stored["features"])
            return cls(names, rows[0], rows[1], tuple(rows[2:]), version, stored.get("cross_validated_error"))
        except RecursionError:
            raise ValueError(f"{path} is not a usable quality model: its JSON is nested too deeply.") from None
        except (ValueError, TypeError, KeyError, OverflowError) as error:
            cause = f"it has no {error}" if isinstance(error, KeyError) else str(error).rstrip(".")
            raise ValueError(f"{path} is not a usable quality model: {cause}.") from None

    @cached_property
    def _kernel_tables(self) -> tuple[Table, Table]:
        column_indices = [select_table_columns(self.features).index(name) for name in self.features]
        return Table(column_indices, np.int32), Table([self.means, self.scales, *self.centres])

    def compute_memberships(self, features: QualityFeatures) -> Array:
        """Return the (N, 5) fuzzy memberships, on the device of `features`."""
        table = features.get_table(self.features)
        output = empty(table, (len(table), CLASS_COUNT))
        column_indices, model = (constants.to_device(table) for constants in self._kernel_tables)
        _compute_memberships((len(table), 1, 1), table, column_indices, model, output)
        return output


def build_model(names: tuple[str, ...], clusters: Clusters, error: float | None = None) -> QualityModel:
    means, scales, centers = (values.tolist() for values in clusters)
    return QualityModel(names, tuple(means), tuple(scales), tuple(map(tuple, centers)), cross_validated_error=error)


@cache
def load_default_model() -> QualityModel:
    return QualityModel.load(Path(__file__).with_name("default_model.json"))
