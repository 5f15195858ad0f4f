"""Sharma and Dey's Table 9 on FVC2004's B sets: raw, QAP, and each filter with and without QAP."""

from functools import partial

import datasets
from report import format_markdown_table

import fpfilters


def main() -> None:
    data = datasets.build_parser(__doc__).parse_args().data
    eers: dict[str, list[float]] = {}
    for name in datasets.TEST_SETS:
        dataset = datasets.load_dataset(data, name)
        options = {"dpi": dataset.dpi, "model": fpfilters.QualityModel.fit(dataset.images, dpi=dataset.dpi)}
        enhancers = {"raw": None, "QAP": partial(fpfilters.qap, **options)}
        for method in fpfilters.METHODS:
            enhancers[method] = partial(fpfilters.enhance, method=method, qap=False, **options)
            enhancers[f"QAP + {method}"] = partial(fpfilters.enhance, method=method, qap=True, **options)
        for title, enhancer in enhancers.items():
            eers.setdefault(title, []).append(dataset.evaluate_enhancer(enhancer).eer)
    rows = [[title, *values, sum(values) / len(values)] for title, values in eers.items()]
    print(format_markdown_table(["EER, %", "DB1", "DB2", "DB3", "DB4", "Mean"], rows))


if __name__ == "__main__":
    main()
