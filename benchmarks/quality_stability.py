"""How far the quality features, and the labels of a refitted model, change when a few pixels are cropped off."""

from statistics import mean

import datasets
import numpy as np
from paper_clusters import fit_paper_clusters, select_columns
from report import format_markdown_table

from fpfilters.quality.clustering import Clusters, fit_unlabeled
from fpfilters.quality.features import ALL_FEATURES, SELECTED_FEATURES
from fpfilters.quality.model import compute_feature_table

CROPS = [np.s_[:, :], np.s_[5:, 2:], np.s_[3:-3, 3:-3], np.s_[2:-6, 7:-1]]


def fit_default_clusters(table: np.ndarray, names: tuple[str, ...]) -> Clusters:
    return fit_unlabeled(select_columns(table, names), names, table[:, ALL_FEATURES.index("moisture")])


def main() -> None:
    parser = datasets.build_parser(__doc__)
    parser.add_argument("--sets", choices=["tune", "test"], default="tune")
    args = parser.parse_args()
    noise_levels, rows = [], []
    for name in datasets.TUNING_SETS if args.sets == "tune" else datasets.TEST_SETS:
        dataset = datasets.load_dataset(args.data, name)
        tables = [
            compute_feature_table([image[crop] for image in dataset.images], ALL_FEATURES, dataset.dpi)
            for crop in CROPS
        ]
        noise_levels += [(table - tables[0]).std(axis=0) / (tables[0].std(axis=0) + 1e-12) for table in tables[1:]]
        row = [name]
        for fit in fit_paper_clusters, fit_default_clusters:
            labels = np.array(
                [fit(t, SELECTED_FEATURES).classify(select_columns(t, SELECTED_FEATURES)) for t in tables]
            )
            row.append(100 * (labels[1:] != labels[0]).mean())
        rows.append(row)
    print("CROP_NOISE:", dict(zip(ALL_FEATURES, np.median(noise_levels, axis=0).round(2).tolist(), strict=True)))
    rows.append(["mean", mean(row[1] for row in rows), mean(row[2] for row in rows)])
    print(format_markdown_table(["Labels changed, %", "Plain fuzzy c-means", "QualityModel.fit"], rows))


if __name__ == "__main__":
    main()
