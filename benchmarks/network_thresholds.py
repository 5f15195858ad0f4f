"""Compare MinutiaNet's settings by equal error rate.

The fringe opacity is compared on the tuning sets, and `min_confidence` on difficult copies of them.
"""

from typing import NamedTuple

import datasets
import numpy as np
import torch
from difficult_prints import make_difficult_dataset

import fpfilters_nn
from fpfilters import evaluation
from fpfilters_nn.inference import minutianet
from fpfilters_nn.inference.tiling import pad_to_multiple, to_network_input
from fpfilters_nn.networks.ridgenet import BLOCK_SIZE
from fpfilters_nn.pretrained import load_by_name_or_path

MIN_CONFIDENCES = (0.05, 0.15, 0.3, 0.5, 0.7)
FRINGE_OPACITIES = (0, minutianet.FRINGE_OPACITY)


class Outputs(NamedTuple):
    signal: torch.Tensor
    variance: torch.Tensor
    mask: torch.Tensor


@torch.no_grad()
def run_network(model: fpfilters_nn.Model, image: np.ndarray) -> Outputs:
    features = model.module.run_backbone(to_network_input(pad_to_multiple(torch.tensor(image)[None], BLOCK_SIZE)))
    return Outputs(
        *model.module.predict_signal(features.level1, features.context), model.module.refine_mask(features).sigmoid()
    )


def measure_rendering(dataset: datasets.Dataset, outputs: list[Outputs], fringe_opacity: float) -> float:
    """Return the EER of MINDTCT and BOZORTH3."""
    images = [minutianet.render_ridges(*maps, fringe_opacity)[0][0, 0].numpy() for maps in outputs]
    return evaluation.evaluate(images, dataset.fingers, max_impostors=datasets.MAX_IMPOSTORS, dpi=500).eer


def measure_extraction(dataset: datasets.Dataset, tables: list[np.ndarray], min_confidence: float) -> float:
    """Return the EER of Minutia Cylinder-Code. `evaluate` extracts the templates in the order of the images."""
    codes = (evaluation.cylinder_code(rows[rows[:, 4] >= min_confidence, :3]) for rows in tables)
    return dataset.evaluate_enhancer(
        None, evaluation.Matcher(lambda _: next(codes), evaluation.cylinder_code_score)
    ).eer


def main() -> None:
    parser = datasets.build_parser(__doc__)
    parser.add_argument("--model", default="minutianet")
    arguments = parser.parse_args()
    model, rates = load_by_name_or_path(arguments.model), []
    for name in datasets.TUNING_SETS:
        dataset = datasets.load_dataset(arguments.data, name)
        outputs = [run_network(model, image) for image in dataset.images]
        difficult_images = make_difficult_dataset(dataset).images
        results = fpfilters_nn.extract_minutiae(difficult_images, dpi=dataset.dpi, model=model, min_confidence=0)
        rates.append([measure_rendering(dataset, outputs, value) for value in FRINGE_OPACITIES])
        rates[-1] += [measure_extraction(dataset, [item.rows for item in results], value) for value in MIN_CONFIDENCES]
    for setting, setting_rates in zip([*FRINGE_OPACITIES, *MIN_CONFIDENCES], np.transpose(rates), strict=True):
        print(f"{setting}: mean EER {setting_rates.mean():.2f}%", setting_rates.round(2))


if __name__ == "__main__":
    main()
