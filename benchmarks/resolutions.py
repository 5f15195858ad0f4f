"""Mean equal error rate on the tuning sets when the prints are resampled and enhanced, by default with dpi=None."""

from functools import partial
from statistics import mean

import datasets
import numpy as np
from PIL import Image
from report import format_markdown_table

import fpfilters


def enhance_resampled(image: np.ndarray, scale_factor: float, dpi: int | None) -> np.ndarray:
    size = image.shape[::-1]
    scaled = Image.fromarray(image).resize([round(length * scale_factor) for length in size], Image.Resampling.LANCZOS)
    return np.array(Image.fromarray(fpfilters.enhance(scaled, dpi=dpi)).resize(size, Image.Resampling.LANCZOS))


def main() -> None:
    parser = datasets.build_parser(__doc__)
    parser.add_argument("--dpi", type=int, nargs="+", default=[250, 350, 1000])
    parser.add_argument("--given", action="store_true", help="pass the true dpi")
    args = parser.parse_args()
    eers: dict[str, list[float]] = {}
    for name in datasets.TUNING_SETS:
        dataset = datasets.load_dataset(args.data, name)
        enhancers = {"originals": partial(fpfilters.enhance, dpi=dataset.dpi if args.given else None)}
        for dpi in args.dpi:
            options = {"scale_factor": dpi / dataset.dpi, "dpi": dpi if args.given else None}
            enhancers[f"{dpi} dpi"] = partial(enhance_resampled, **options)
        for title, enhancer in enhancers.items():
            eers.setdefault(title, []).append(dataset.evaluate_enhancer(enhancer).eer)
    print(format_markdown_table(["Prints", "Mean EER, %"], [[title, mean(values)] for title, values in eers.items()]))


if __name__ == "__main__":
    main()
