"""Golden outputs of the public functions: compare them exactly, or regenerate them after an intended change.

    python tests/golden/outputs.py compare [PATTERN...]
    python tests/golden/outputs.py regenerate PATTERN...

A PATTERN is a case name or a glob, such as "enhance*". `compare` checks SHA-256 digests, so it passes only on the CPU
type and library versions that generated the files; test_outputs.py applies tolerances instead. The cases use only
public names, so PYTHONPATH can select another version of fpfilters.
"""

import argparse
import hashlib
import sys
import tempfile
from dataclasses import astuple
from fnmatch import fnmatch
from functools import cache, partial
from importlib.util import find_spec
from pathlib import Path

import numpy as np
from PIL import Image

import fpfilters
from fpfilters import evaluation, synthetic

FIXTURE_DIRECTORY = Path(__file__).parent / "fixtures"
EXPECTED_DIRECTORY = Path(__file__).parent / "expected"
NETWORKS = (
    *("ridgenet", "fp-e-gan", "mu-gan", "du-gan"),
    *("deconvnet", "mu-deconvnet", "du-deconvnet", "runet", "mu-runet", "du-runet"),
)
OPTIONS = {"dpi": 500, "light_ridges": False}
FINGER_IDS = [0, 0, 1, 1, 2, 2]  # Of the images in the input "small".
MAX_SAMPLE_BYTES = 6000  # A larger output is stored as a fixed subset of its elements, plus the digest of all.


@cache
def load_input(name):
    with np.load(FIXTURE_DIRECTORY / "inputs.npz") as inputs:
        images = inputs[name]
    images.flags.writeable = False
    return images


def upsample(image):
    """Return a 500 dpi image at 1000 dpi."""
    return image.repeat(2, 0).repeat(2, 1)


def encode_orientation(orientation, mask):
    """Return the doubled-angle vectors inside `mask`, which are continuous at 0 and pi, and 0 outside."""
    return np.stack([np.cos(2 * orientation), np.sin(2 * orientation)]) * mask


def tabulate_assessments(assessments):
    return {
        "labels": [str(assessment.label) for assessment in assessments],
        "usable": [assessment.usable for assessment in assessments],
        "reason_prefixes": [str(assessment.reason).partition(":")[0] for assessment in assessments],
        "scores": [float(assessment.score) for assessment in assessments],
        "memberships": [[assessment.memberships[label] for label in fpfilters.LABELS] for assessment in assessments],
    } | tabulate_features([assessment.features for assessment in assessments])


def tabulate_features(rows):
    return {f"feature_{name}": [row[name] for row in rows] for name in rows[0]}


def tabulate_prediction(prediction):
    names = ["enhanced", "mask", "data_uncertainty", "model_uncertainty", "doubt"]
    return {name: getattr(prediction, name) for name in names if getattr(prediction, name) is not None}


def run_enhance(method):
    image = load_input("large")
    return {f"qap_{qap}": fpfilters.enhance(image, method=method, qap=qap, **OPTIONS) for qap in (True, False)}


def run_enhance_options(enhance):
    image = load_input("large")
    return {
        "stack": enhance(load_input("small"), **OPTIONS),
        "user_mask": enhance(image, mask=np.tri(*image.shape, dtype=bool), **OPTIONS),
        "output_dpi": enhance(image, output_dpi=300, **OPTIONS),
        "dpi_1000": enhance(upsample(image), dpi=1000, light_ridges=False),
        "light_ridges": enhance(255 - image, dpi=500, light_ridges=True),
        "uint16": enhance(image.astype(np.uint16) * 16, **OPTIONS),
        "color_float32": enhance(np.dstack([image, image, image // 2]).astype(np.float32) / 255, **OPTIONS),
    }


def run_analyze():
    analysis = fpfilters.analyze(load_input("large"), **OPTIONS)
    return tabulate_assessments([analysis.assessment]) | {
        "enhanced": analysis.enhanced,
        "mask": analysis.mask,
        "orientation": encode_orientation(analysis.orientation, analysis.mask),
        "period": analysis.period * analysis.mask,
    }


def run_dpi_estimation():
    images = [load_input("large"), upsample(load_input("large"))]
    return {"dpi": [float(fpfilters.analyze(image, dpi=None, light_ridges=False).dpi) for image in images]}


def run_ridge_field():
    images = load_input("small")
    mask = fpfilters.segment(images, **OPTIONS)
    return {
        "mask": mask,
        "orientation": encode_orientation(fpfilters.ridge_orientation(images, dpi=500), mask),
        "period": fpfilters.ridge_period(images, dpi=500) * mask,
    }


def run_qap():
    return {
        "adaptive": fpfilters.qap(load_input("small"), **OPTIONS),
        "fixed": fpfilters.qap(load_input("large"), radius=2.0, amount=1.5, **OPTIONS),
    }


def run_assess():
    return tabulate_assessments(fpfilters.assess(load_input("small"), **OPTIONS))


def run_quality_features():
    return tabulate_features(fpfilters.quality_features(load_input("small"), **OPTIONS))


def run_quality_maps():
    return fpfilters.quality_maps(load_input("large"), **OPTIONS)


def run_select_features():
    rows = [{"mean": index // 4 + np.sin(index) / 4, "variance": np.cos(index)} for index in range(12)]
    selection = fpfilters.select_features(rows, np.repeat(fpfilters.LABELS[:3], 4).tolist())
    return {
        "anova_log_p": np.log(list(selection.anova.values())),
        "tukey_log_p": np.log([list(pairs.values()) for pairs in selection.tukey.values()]),
        "selected": selection.selected,
    }


def run_quality_model_fit():
    images = [*load_input("small")[:, :112], *load_input("small")[:, -112:]]
    model = fpfilters.QualityModel.fit(images, **OPTIONS)
    return tabulate_assessments(fpfilters.assess(images, model=model, **OPTIONS))


def run_stored_quality_model():
    options = OPTIONS | {"model": fpfilters.QualityModel.load(FIXTURE_DIRECTORY / "quality_model.v1.json")}
    return tabulate_assessments(fpfilters.assess(load_input("small"), **options)) | {
        "enhanced": fpfilters.enhance(load_input("large"), **options)
    }


def run_imread():
    image = load_input("large")[:40, :50]
    files = {"uint16.png": image.astype(np.uint16) * 16, "rgb.bmp": np.dstack([image, image // 2, image // 3])}
    with tempfile.TemporaryDirectory() as directory:
        for name, pixels in files.items():
            Image.fromarray(pixels).save(Path(directory, name))
        return {name: fpfilters.imread(Path(directory, name)) for name in files}


def run_make_print():
    finger = synthetic.make_print((200, 160), seed=3, impression=1, period=7)
    outputs = {name: getattr(finger, name) for name in ("image", "ridges", "mask", "period", "relief", "minutiae")}
    return outputs | {"orientation": encode_orientation(finger.orientation, finger.mask)}


def run_degrade():
    # An analytic print, so that this case does not depend on make_print.
    y, x = np.mgrid[-48:48, -40:40].astype(np.float32)
    radius = np.hypot(x, y)
    orientation, period = (np.arctan2(y, x) + np.pi / 2) % np.pi, np.full_like(radius, 9)
    finger = synthetic.SyntheticPrint(np.cos(2 * np.pi * radius / 9), radius < 38, orientation, period)
    images = [[synthetic.degrade(finger, kind, seed=seed) for seed in range(4)] for kind in synthetic.KINDS]
    return {"images": images}


def run_error_rates():
    genuine, impostor = 30 + np.arange(40) * 7 % 53, np.arange(90) * 11 % 41
    ranks = evaluation.mate_ranks((np.arange(48) * 13 % 17).reshape(8, 6), np.arange(8) % 6)
    return {
        "det_curve": evaluation.det_curve(genuine, impostor),
        "eer": evaluation.equal_error_rate(genuine, impostor),
        "fnmr": [evaluation.fnmr_at_fmr(genuine, impostor, fmr) for fmr in (0, 1, 10)],
        "ranks": ranks,
        "cmc_curve": evaluation.cmc_curve(ranks, 6),
    }


def run_reference_metrics():
    first, second = load_input("small")[:2]
    return {
        "psnr": evaluation.psnr(first, second),
        "jaccard": evaluation.jaccard(first < first.mean(), second < second.mean()),
        "dice": evaluation.dice(first < first.mean(), second < second.mean()),
    }


def run_matching():
    images = list(load_input("small"))
    bozorth3 = evaluation.evaluate(images, FINGER_IDS, dpi=500, identify=True)
    mcc = evaluation.evaluate(images, FINGER_IDS, dpi=500, matcher="mcc")
    first, second = (evaluation.extract_minutiae(image) for image in images[:2])
    return {
        "minutiae": first,
        "minutiae_changes": evaluation.minutiae_changes(first, second),
        "fidelity": astuple(evaluation.fidelity(*images[:2])),
        "nfiq2": float(evaluation.nfiq2(load_input("large"))),
        "cylinder_code_score": evaluation.cylinder_code_score(*map(evaluation.cylinder_code, (first, second))),
        "bozorth3_scores": bozorth3.scores,
        "bozorth3_ranks": bozorth3.ranks,
        "mcc_scores": mcc.scores,
        "eer_interval": astuple(evaluation.eer_interval(mcc, resamples=50)),
        "eer_difference": astuple(evaluation.eer_difference(mcc, bozorth3, resamples=50)),
    }


def run_pretrained_network(name):
    import fpfilters_nn

    prediction = fpfilters_nn.predict(load_input("large"), samples=3, seed=0, model=name, **OPTIONS)
    return tabulate_prediction(prediction) | run_enhance_options(partial(fpfilters_nn.enhance, model=name))


def run_stored_checkpoint(network):
    import torch

    import fpfilters_nn

    path = FIXTURE_DIRECTORY / f"{network}.v1.safetensors"
    image = load_input("large")[16:176, :128]
    outputs = tabulate_prediction(fpfilters_nn.predict(image, model=path, samples=3, seed=0, **OPTIONS))
    if "runet" in network:  # These briefly trained networks predict a constant mask, so also record their logits.
        inputs = torch.tensor(image[None, None] / 127.5 - 1, dtype=torch.float32)
        outputs["logits"] = fpfilters_nn.load(path).module(inputs).detach().numpy()
    return outputs


def run_uncertainty_tools():
    import torch

    import fpfilters_nn

    images = torch.tensor(load_input("small")[:2, None, :24, :24] / 255, dtype=torch.float32)
    with torch.random.fork_rng(devices=[]), torch.no_grad():
        torch.manual_seed(0)
        module = torch.nn.Sequential(torch.nn.Conv2d(1, 4, 3, padding=1), torch.nn.Tanh(), torch.nn.Conv2d(4, 2, 1))
        module = fpfilters_nn.add_dropout(fpfilters_nn.add_variance_branch(module, "2")).eval()
        prediction, log_variance = module(images).chunk(2, dim=1)
        mean, variance = fpfilters_nn.monte_carlo(module, images, samples=4, seed=0)
        targets, labels = images.expand_as(prediction), (images[:, 0] > images.mean()).long()
        return {
            "mean": mean.numpy(),
            "variance": variance.numpy(),
            "regression_loss": float(fpfilters_nn.regression_loss(prediction, log_variance, targets)),
            "classification_loss": float(fpfilters_nn.classification_loss(prediction, log_variance, labels)),
        }


def run_build():
    import fpfilters_nn

    modules = [fpfilters_nn.build(network, width=0.25).module for network in NETWORKS]
    return {"parameter_counts": [sum(parameter.numel() for parameter in module.parameters()) for module in modules]}


CASES = {
    **{f"enhance_{method}": partial(run_enhance, method) for method in ("gabor", "curved-gabor", "stft", "diffusion")},
    "enhance_options": partial(run_enhance_options, fpfilters.enhance),
    "analyze": run_analyze,
    "dpi_estimation": run_dpi_estimation,
    "ridge_field": run_ridge_field,
    "qap": run_qap,
    "assess": run_assess,
    "quality_features": run_quality_features,
    "quality_maps": run_quality_maps,
    "select_features": run_select_features,
    "quality_model_fit": run_quality_model_fit,
    "quality_model_stored": run_stored_quality_model,
    "imread": run_imread,
    "synthetic_make_print": run_make_print,
    "synthetic_degrade": run_degrade,
    "evaluation_error_rates": run_error_rates,
    "evaluation_reference_metrics": run_reference_metrics,
    "evaluation_matching": run_matching,
    "nn_pretrained": partial(run_pretrained_network, "ridgenet"),
    "nn_pretrained_minutianet": partial(run_pretrained_network, "minutianet"),
    "nn_uncertainty_tools": run_uncertainty_tools,
    "nn_build": run_build,
    **{f"nn_checkpoint_{network}": partial(run_stored_checkpoint, network) for network in NETWORKS},
}


def find_missing_package(case_name):
    """Return the name of the optional package that the case needs, if it is not installed."""
    package = "torch" if case_name.startswith("nn_") else "nbis" if case_name == "evaluation_matching" else None
    return None if package is None or find_spec(package) else package


def compute_case(case_name):
    """Run a case. Return a flat sample of each output, and a description of its dtype, shape and SHA-256."""
    samples, descriptions = {}, {}
    for name, output in CASES[case_name]().items():
        array = np.asarray(output)
        # A prime stride does not align with the image's rows or blocks.
        stride = next(prime for prime in (1, 3, 7, 13, 29, 61, 127, 251) if array.nbytes <= prime * MAX_SAMPLE_BYTES)
        samples[name] = array.ravel()[::stride]
        descriptions[name] = (f"{array.dtype} {array.shape}", hashlib.sha256(array.tobytes()).hexdigest())
    return samples, descriptions


def load_expected(case_name):
    """Return the stored result of `compute_case`."""
    with np.load(EXPECTED_DIRECTORY / f"{case_name}.npz") as file:
        descriptions = {name: (layout, digest) for name, layout, digest in file["descriptions"].tolist()}
        return {name: file[name] for name in descriptions}, descriptions


def save_expected(case_name):
    samples, descriptions = compute_case(case_name)
    rows = [(name, *description) for name, description in descriptions.items()]
    np.savez_compressed(EXPECTED_DIRECTORY / f"{case_name}.npz", descriptions=rows, **samples)


def find_changed_outputs(case_name):
    (_, actual), (_, expected) = compute_case(case_name), load_expected(case_name)
    return [name for name in actual | expected if actual.get(name) != expected.get(name)]


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("action", choices=["compare", "regenerate"])
    parser.add_argument("patterns", nargs="*", metavar="PATTERN")
    arguments = parser.parse_args()
    patterns = arguments.patterns or (["*"] if arguments.action == "compare" else [])
    case_names = [name for name in CASES if any(fnmatch(name, pattern) for pattern in patterns)]
    if not case_names:
        parser.error(f"PATTERN must match at least one of {', '.join(CASES)}; got {patterns}.")

    print(f"Running {Path(fpfilters.__file__).parent}")
    exit_status = 0
    for case_name in case_names:
        if package := find_missing_package(case_name):
            print(f"{case_name}: skipped, because {package} is not installed")
        elif arguments.action == "regenerate":
            save_expected(case_name)
            print(f"{case_name}: regenerated")
        elif changed_outputs := find_changed_outputs(case_name):
            print(f"{case_name}: CHANGED {', '.join(changed_outputs)}")
            exit_status = 1
        else:
            print(f"{case_name}: identical")
    return exit_status


if __name__ == "__main__":
    sys.exit(main())
