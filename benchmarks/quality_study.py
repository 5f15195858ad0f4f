"""Sharma and Dey's Tables 1 to 8, on FVC2004's B sets and on synthetic prints of the paper's number.

The real prints have the model-labelled classes in fvc2004_labels.csv. The synthetic ones have known moisture levels.
"""

import csv
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import datasets
import moisture_prints
import numpy as np
from paper_clusters import fit_paper_clusters, select_columns
from report import format_markdown_table
from sklearn.metrics import confusion_matrix
from sklearn.model_selection import GroupKFold
from sklearn.tree import DecisionTreeClassifier

import fpfilters
from fpfilters import LABELS
from fpfilters.quality.clustering import cross_validate, fit_unlabeled
from fpfilters.quality.features import ALL_FEATURES, PAPER_FEATURES, SELECTED_FEATURES
from fpfilters.quality.model import build_model, check_labels, compute_feature_table

ABBREVIATIONS = dict(zip(LABELS, ["D", "ND", "G", "NW", "W"], strict=True))
TRAINING_COUNT, TEST_COUNT = 200, 50
"""The paper's prints per class for the selection and the decision tree, and for testing the tree."""
SMALL_SET_SIZE, WRONG_LABEL_FRACTION = 80, 0.25


@dataclass(frozen=True)
class LabeledSet:
    name: str
    fingers: np.ndarray
    classes: np.ndarray
    table: np.ndarray
    qap_values: np.ndarray
    """SELECTED_FEATURES after QAP with the set's own clusters."""


def measure_set(dataset: datasets.Dataset, labels: list[str]) -> LabeledSet:
    classes, table = check_labels(labels, len(labels)), compute_feature_table(dataset.images, ALL_FEATURES, 500)
    model = build_model(SELECTED_FEATURES, fit_paper_clusters(table, SELECTED_FEATURES, classes))
    qap_table = compute_feature_table(fpfilters.qap(dataset.images, model=model, dpi=500), SELECTED_FEATURES, 500)
    fingers = np.array(dataset.fingers)
    return LabeledSet(dataset.name, fingers, classes, table, select_columns(qap_table, SELECTED_FEATURES))


def iterate_real_sets(data: Path) -> Iterator[LabeledSet]:
    with Path(__file__).with_name("fvc2004_labels.csv").open(newline="") as file:
        labels_by_file = {row["file"]: row["label"] for row in csv.DictReader(file)}
    for name in datasets.TEST_SETS:
        dataset = datasets.load_dataset(data, name)
        item = measure_set(dataset, [labels_by_file[f"{path.parent.name}/{path.name}"] for path in dataset.paths])
        yield replace(item, fingers=np.char.add(name, item.fingers))


def truncate_set(item: LabeledSet) -> LabeledSet:
    arrays = item.fingers, item.classes, item.table, item.qap_values
    return LabeledSet(item.name, *(array[:SMALL_SET_SIZE] for array in arrays))


def corrupt_labels(item: LabeledSet) -> LabeledSet:
    """Move WRONG_LABEL_FRACTION of the labels to an adjacent class."""
    rng = np.random.default_rng(list(item.name.encode()))
    shifts = np.select([item.classes == 0, item.classes == 4], [1, -1], rng.choice([-1, 1], len(item.classes)))
    return replace(item, classes=item.classes + shifts * (rng.random(len(shifts)) < WRONG_LABEL_FRACTION))


def sample_classes(classes: np.ndarray, is_eligible: np.ndarray, count: int) -> np.ndarray:
    """Return the indices of at most `count` random eligible prints of each class."""
    order = np.random.default_rng(0).permutation(np.flatnonzero(is_eligible))
    return np.concatenate([order[classes[order] == index][:count] for index in range(len(LABELS))])


def print_confusion_matrix(title: str, classes: np.ndarray, predicted: np.ndarray) -> None:
    errors = f"{np.mean(classes != predicted):.1%} differ, {np.mean(abs(classes - predicted) > 1):.1%} by two or more"
    matrix = confusion_matrix(classes, predicted, labels=range(len(LABELS)))
    rows = [[label, *row] for label, row in zip(LABELS, matrix, strict=True)] + [["all", *matrix.sum(axis=0)]]
    print(f"\n{title}: {errors}\n\n{format_markdown_table(['Labelled', *LABELS], rows)}")


def print_selection(table: np.ndarray, classes: np.ndarray) -> None:
    indices = sample_classes(classes, classes >= 0, TRAINING_COUNT)
    features = [dict(zip(PAPER_FEATURES, row, strict=True)) for row in select_columns(table[indices], PAPER_FEATURES)]
    selection = fpfilters.select_features(features, [LABELS[index] for index in classes[indices]])
    rows = [
        [
            name,
            f"{p:.0e}",
            ", ".join(f"{ABBREVIATIONS[a]}/{ABBREVIATIONS[b]}" for (a, b), q in pairs.items() if q >= 0.05),
        ]
        for (name, p), pairs in zip(selection.anova.items(), selection.tukey.values(), strict=True)
    ]
    print(f"Tables 1 and 2. Selected: {selection.selected}\n")
    print(format_markdown_table(["Feature", "ANOVA p", "Pairs not separated"], rows))


def print_clusters(sets: list[LabeledSet]) -> None:
    errors = []
    for table_number, item in enumerate(sets, 3):
        values, moisture = select_columns(item.table, SELECTED_FEATURES), item.table[:, ALL_FEATURES.index("moisture")]
        predictions = [
            fit_paper_clusters(item.table, SELECTED_FEATURES, item.classes).classify(values),
            fit_unlabeled(values, SELECTED_FEATURES, moisture).classify(values),
            cross_validate(values, SELECTED_FEATURES, item.classes),
        ]
        print_confusion_matrix(f"Table {table_number}, {item.name}", item.classes, predictions[0])
        errors.append([100 * np.mean(predicted != item.classes) for predicted in predictions])
    rows = [[item.name, *row] for item, row in zip(sets, errors, strict=True)] + [["mean", *np.mean(errors, axis=0)]]
    header = ["Error, %", "The paper's method", "fit without labels", "fit with labels, cross-validated"]
    print(f"\n{format_markdown_table(header, rows)}")


def print_study(title: str, sets: list[LabeledSet]) -> None:
    print(f"\n# {title}\n")
    fingers, classes, table, qap_values = (
        np.concatenate([getattr(item, name) for item in sets]) for name in ("fingers", "classes", "table", "qap_values")
    )
    print_selection(table, classes)
    print_clusters(sets)

    # Without enough prints for the paper's single split, every fold of fingers is tested in turn.
    values, results = select_columns(table, SELECTED_FEATURES), []
    has_paper_size = np.bincount(classes).min() >= 2 * TRAINING_COUNT
    for _, fold in list(GroupKFold(5).split(values, groups=fingers))[: 1 if has_paper_size else None]:
        is_held_out = np.isin(np.arange(len(classes)), fold)
        train, test = (
            sample_classes(classes, ~is_held_out, TRAINING_COUNT),
            sample_classes(classes, is_held_out, TEST_COUNT),
        )
        tree = DecisionTreeClassifier(random_state=0).fit(values[train], classes[train])
        results.append([classes[test], tree.predict(values[test]), tree.predict(qap_values[test])])
    expected, before, after = np.concatenate(results, axis=1)
    print_confusion_matrix("Table 7, the decision tree before QAP", expected, before)
    print_confusion_matrix("Table 8, the decision tree after QAP", expected, after)


def main() -> None:
    data = datasets.build_parser(__doc__).parse_args().data
    print_study("Real prints", list(iterate_real_sets(data)))
    for title, is_continuous in ("Five distinct levels", False), ("Five intervals of a continuum", True):
        names = moisture_prints.SENSORS
        sets = [measure_set(*moisture_prints.generate_set(name, is_continuous=is_continuous)) for name in names]
        print_study(title, sets)
        print_study(f"{title}, 320 prints", list(map(truncate_set, sets)))
        print_study(f"{title}, wrong labels", list(map(corrupt_labels, sets)))
        print_study(f"{title}, 320 prints, wrong labels", [corrupt_labels(truncate_set(item)) for item in sets])


if __name__ == "__main__":
    main()
