"""Refit the polarity classifier to variants of the tuning prints and of synthetic prints.

A positive example is an inverted print with a visible background. Negative examples are dark-ridge prints, also among
dark surroundings, and images without a background in either polarity. Every fifth source image is held out.
"""

import json
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import datasets
import numpy as np
import torch
import variants
from PIL import Image
from report import format_markdown_table
from scipy import ndimage

import fpfilters
from fpfilters.ridges import polarity
from fpfilters.synthetic import CLUTTER_KINDS, KINDS, add_clutter, degrade, make_print

UNIT_COUNT, STEP_COUNT, BATCH_SIZE = 16, 20000, 64
NEGATIVE_WEIGHT = 6.0
"""The cost of inverting a dark-ridge print, relative to missing a light-ridge one."""
LOGIT_MARGIN = 1.0
"""Subtracted from the fitted bias, for sensors that differ from the tuning sets."""
SYNTHETIC_PRINT_COUNT = 150
MIN_BACKGROUND_FRACTION = 0.04

type Example = tuple[str, np.ndarray, float, bool]
"""The kind of variant, the image, its scale factor, and whether it has light ridges."""


def load_prints(data_directory: Path) -> Iterator[np.ndarray]:
    for name in datasets.TUNING_SETS:
        yield from datasets.load_dataset(data_directory, name).images[:160]
    for seed in range(SYNTHETIC_PRINT_COUNT):
        clean = make_print([(400, 320), (240, 200), (300, 300)][seed // 2 % 3], seed=seed)
        yield clean.image
        for kind in KINDS[seed % 2 :: 2]:
            yield degrade(clean, kind, seed=seed)


def change_tone(image: np.ndarray, generator: np.random.Generator) -> np.ndarray:
    gain = generator.uniform(0.25, 1)
    levels = 255 * gain * (image / 255) ** np.exp(generator.normal(0, 0.3)) + generator.uniform(0, 255 * (1 - gain))
    return variants.convert_to_uint8(levels + generator.normal(0, generator.uniform(0, 4) * gain, image.shape))


def pad_randomly(image: np.ndarray, max_width: int, level: float, generator: np.random.Generator) -> np.ndarray:
    widths = generator.integers(2, max_width, (2, 2)) * (generator.random((2, 1)) < 0.8)
    return np.pad(image, widths, constant_values=level)


def simulate_differential_sensor(image: np.ndarray, mask: np.ndarray, generator: np.random.Generator) -> np.ndarray:
    """Return ridges and valleys on both sides of a gray background, with a light or dark halo around the finger."""
    relief = ndimage.gaussian_filter(image.astype(np.float32), 1) - ndimage.uniform_filter(image.astype(np.float32), 13)
    relief = generator.choice([-1, 1]) * relief / np.sqrt(ndimage.uniform_filter(relief**2, 25) + 4)
    eroded = ndimage.minimum_filter(mask, generator.integers(1, 50)).astype(np.float32)
    inside = ndimage.uniform_filter(eroded, generator.integers(5, 40))
    halo = np.minimum(3 * ndimage.uniform_filter(inside, generator.integers(40, 200)), 1) * generator.uniform(-1.3, 0.3)
    ridges = np.tanh(generator.uniform(1, 2) * relief + generator.uniform(-0.7, 0.4))
    level, amplitude = generator.uniform(90, 150), generator.uniform(50, 140)
    levels = level + amplitude * (inside * ridges + (1 - inside) * halo)
    return pad_randomly(variants.convert_to_uint8(levels), 50, int(level), generator)


def generate_examples(image: np.ndarray, generator: np.random.Generator) -> Iterator[Example]:
    mask = fpfilters.segment(image, dpi=500, light_ridges=False)
    if mask.mean() < 0.05:
        return
    background = ~ndimage.maximum_filter(mask, 17)
    contrast = (image - ndimage.uniform_filter(image.astype(np.float32), 11))[mask].std()
    level = np.median(image[background]) if background.mean() > MIN_BACKGROUND_FRACTION else 0
    has_background = level > image[mask].mean() + 0.5 * contrast
    kind, seed = generator.choice(CLUTTER_KINDS), int(generator.integers(1 << 30))
    toned, factor = change_tone(image, generator), generator.uniform(0.32, 0.5)
    symmetric_variants = {
        "original": (image, 1.0),
        "tone": (toned, np.exp(generator.normal(0, 0.2))),
        "clutter": (add_clutter(image, kind, seed=seed, mask=mask), 1.0),
        "downsampled": (variants.resize_image(image, factor), factor),
    }
    if has_background:
        symmetric_variants["padded"] = (pad_randomly(image, 250, level, generator), 1.0)
        distances = np.hypot(*(np.indices(image.shape).T - generator.uniform(0.3, 0.7, 2) * image.shape).T)
        coverage = np.clip((generator.uniform(70, 170) - distances) / generator.uniform(10, 60), 0, 1)
        partial = variants.convert_to_uint8(level + generator.uniform(0.3, 1) * coverage * (image - level))
        symmetric_variants["partial"] = (pad_randomly(partial, 150, level, generator), 1.0)
    for name, (variant, scale_factor) in symmetric_variants.items():
        yield name, variant, scale_factor, False
        if has_background:
            yield f"{name}, inverted", 255 - variant, scale_factor, True

    def choose_source() -> np.ndarray:
        return image if generator.random() < 0.6 else toned

    dark_level = int(generator.choice([0, 0, generator.integers(0, 90)]))
    yield "dark frame", pad_randomly(choose_source(), 25, dark_level, generator), 1.0, False
    yield "thumbnail", variants.make_thumbnail(image, factor, generator), factor, False
    y, x = np.ogrid[-1 : 1 : image.shape[0] * 1j, -1 : 1 : image.shape[1] * 1j]
    falloff = 1 - generator.uniform(0.2, 0.9) * np.minimum((x * x + y * y) / 1.6, 1) ** generator.uniform(1, 3)
    yield "vignette", variants.convert_to_uint8(choose_source() * falloff), 1.0, False
    yield "differential sensor", simulate_differential_sensor(image, mask, generator), 1.0, False
    if generator.random() < 0.4:
        yield "photograph", variants.make_photograph(image, mask, 1.0, generator), 1.0, False

    # Black ridges on a black fill, with no light background between them, look the same as an inverted print.
    source = choose_source()
    has_lighter_ridges = np.percentile(source[mask], 10) > dark_level + 0.5 * source[mask].std()
    if has_background or has_lighter_ridges:
        yield "dark padding", pad_randomly(source, 200, dark_level, generator), 1.0, False
        rotated = Image.fromarray(source).rotate(
            generator.uniform(-45, 45), Image.Resampling.BILINEAR, generator.random() < 0.5, fillcolor=dark_level
        )
        yield "rotated, dark fill", np.array(rotated), 1.0, False
    if has_lighter_ridges and generator.random() < 0.5:
        yield "masked to dark", np.where(mask, source, dark_level).astype(np.uint8), 1.0, False

    depth = ndimage.distance_transform_cdt(np.pad(mask, 1))[1:-1, 1:-1]
    (row, column), radius = np.unravel_index(depth.argmax(), depth.shape), int(depth.max()) - 8
    if radius >= 32:
        crop = choose_source()[row - radius : row + radius, column - radius : column + radius]
        yield "no background", crop, 1.0, False
        yield "no background", 255 - crop, 1.0, False
    top, left = generator.integers(np.array(image.shape) // 2)
    height, width = generator.integers(64, 250, 2)
    yield "cropped", choose_source()[top : top + height, left : left + width], 1.0, False
    side = int(generator.integers(64, 300))
    pattern = variants.make_sinusoid(side, generator.uniform(5, 18), generator)
    pattern = pattern if generator.random() < 0.6 else 0.5 * variants.make_noise(side, generator)
    shading = generator.uniform(60, 200) + generator.choice([0, 70]) * generator.random() * np.linspace(-1, 1, side)
    gain = np.exp(generator.uniform(-3, 0))
    yield "sinusoid or noise", variants.convert_to_uint8(shading * (1 + gain * pattern)), 1.0, False


def compute_logits(parameters: dict[str, torch.Tensor], inputs: list[torch.Tensor]) -> torch.Tensor:
    """The differentiable equivalent of `polarity.compute_polarity_logits`. Each input is (cells, INPUT_COUNT)."""
    cell_layer, image_layer = parameters["cell_layer"], parameters["image_layer"]
    cells, owners = torch.cat(inputs), torch.repeat_interleave(torch.tensor([len(each) for each in inputs]))
    activations = torch.relu(torch.addmm(cell_layer[:, -1], cells, cell_layer[:, :-1].T))
    totals = torch.zeros(len(inputs), UNIT_COUNT).index_add(0, owners, activations)
    counts = torch.ones(len(inputs)).index_add(0, owners, cells[:, polarity.STD_INPUT].clamp(max=1))
    pooled = 2 * totals / (totals + counts[:, None]) - 1
    return parameters["bias"] + torch.relu(pooled @ image_layer[:, :-2].T + image_layer[:, -2]) @ image_layer[:, -1]


def fit_model(inputs: list[torch.Tensor], labels: torch.Tensor) -> dict[str, torch.Tensor]:
    torch.manual_seed(0)
    shapes = {"cell_layer": (UNIT_COUNT, polarity.INPUT_COUNT + 1), "image_layer": (UNIT_COUNT, UNIT_COUNT + 2)}
    parameters = {name: (0.4 * torch.randn(shape)).requires_grad_() for name, shape in (shapes | {"bias": ()}).items()}
    optimizer = torch.optim.AdamW(parameters.values(), weight_decay=0.015)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 0.03, total_steps=STEP_COUNT)
    for _ in range(STEP_COUNT):
        batch = torch.randint(len(inputs), (BATCH_SIZE,))
        logits = compute_logits(parameters, [inputs[index] for index in batch.tolist()])
        weights = torch.where(labels[batch], 1.0, NEGATIVE_WEIGHT)
        optimizer.zero_grad()
        torch.nn.functional.binary_cross_entropy_with_logits(logits, labels[batch].float(), weights).backward()
        torch.nn.utils.clip_grad_norm_(parameters.values(), 1.0)
        optimizer.step()
        schedule.step()
    return {name: values.detach() for name, values in parameters.items()}


def build_examples(data_directory: Path) -> list[tuple[str, torch.Tensor, bool, bool]]:
    """Return each example's kind, classifier inputs and label, and whether it is held out."""
    generator, examples = np.random.default_rng(0), []
    for index, image in enumerate(load_prints(data_directory)):
        for kind, variant, scale_factor, label in generate_examples(image, generator):
            cells = polarity.measure_cells(variant[None].copy(), float(scale_factor))
            inputs = polarity.compute_classifier_inputs(cells).reshape(polarity.INPUT_COUNT, -1)
            examples.append((kind, torch.from_numpy(inputs.T.copy()), label, index % 5 == 0))
    return examples


def main() -> None:
    examples = build_examples(datasets.build_parser(__doc__).parse_args().data)
    inputs, labels = zip(*[(cells, label) for _, cells, label, is_held_out in examples if not is_held_out], strict=True)
    parameters = fit_model(list(inputs), torch.tensor(labels))
    parameters["bias"] -= LOGIT_MARGIN
    stored = {name: values.double().round(decimals=4).tolist() for name, values in parameters.items()}
    polarity.MODEL_PATH.write_text(json.dumps(stored).replace("], ", "],\n ") + "\n")
    held_out = defaultdict(list)
    for kind, cells, _, is_held_out in examples:
        if is_held_out:
            held_out[kind].append(cells)
    table = [[kind, len(each), int((compute_logits(parameters, each) > 0).sum())] for kind, each in held_out.items()]
    print(format_markdown_table(["Held-out variant", "Images", "Detected as light ridges"], sorted(table)))


if __name__ == "__main__":
    main()
