"""Refit the default quality model to the tuning sets."""

from pathlib import Path

import datasets
from paper_clusters import fit_paper_clusters

import fpfilters
from fpfilters.quality.features import PORTABLE_FEATURES
from fpfilters.quality.model import build_model, compute_feature_table

PRINTS_PER_SET = 80  # Equal for all sets, so that each sensor has the same weight.


def main() -> None:
    data = datasets.build_parser(__doc__).parse_args().data
    images = []
    for name in datasets.TUNING_SETS:
        set_images = datasets.load_dataset(data, name).images
        images += [set_images[index * len(set_images) // PRINTS_PER_SET] for index in range(PRINTS_PER_SET)]
    table = compute_feature_table(images, PORTABLE_FEATURES, dpi=500)
    model = build_model(PORTABLE_FEATURES, fit_paper_clusters(table, PORTABLE_FEATURES))
    model.save(Path(fpfilters.__file__).parent / "quality" / "default_model.json")


if __name__ == "__main__":
    main()
