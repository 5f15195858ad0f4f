"""Compare the plain, MU and DU networks of Joshi et al., and print Markdown tables.

    python benchmarks/network_variants.py DATA/fvc2004/DB*_B

Each directory holds one set of real 500 dpi prints named FINGER_IMPRESSION. The networks are the pretrained ones, or
those that `network_training.py variants` wrote to the directory `--checkpoints`.
Intervals are 95% paired bootstrap intervals over fingers. The MU networks take ten forward passes per print.
"""

import multiprocessing
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import typer

from fpfilters import imread
from fpfilters.evaluation import Evaluation, evaluate, finger_and_impression, jaccard, nfiq2, psnr
from fpfilters.evaluation.bootstrap import bootstrap_eers
from fpfilters.synthetic import KINDS, degrade, make_print

ENHANCER_FAMILIES = (("fp-e-gan", "mu-gan", "du-gan"), ("deconvnet", "mu-deconvnet", "du-deconvnet"))
SEGMENTER_FAMILY = ("runet", "mu-runet", "du-runet")
RESAMPLE_COUNT = 1000
NFIQ2_STRIDE = 5  # Every fifth real print is scored.


def print_row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def print_header(*cells: str) -> None:
    print()
    print_row(*cells)
    print_row(*["---"] * len(cells))


def format_interval(value: float, resamples: np.ndarray, digits: int) -> str:
    low, high = np.quantile(resamples, [0.025, 0.975])
    return f"{value:+.{digits}f} ({low:+.{digits}f}, {high:+.{digits}f})"


def format_mean_difference(values: np.ndarray, baseline: np.ndarray, digits: int) -> str:
    """Format the mean paired difference of per-finger values, with its interval."""
    differences = values - baseline
    resamples = np.random.default_rng(0).choice(differences, (RESAMPLE_COUNT, len(differences))).mean(1)
    return format_interval(differences.mean(), resamples, digits)


def run_network(name: str, checkpoints: Path | None, device: str, stacks: list[np.ndarray]) -> list[np.ndarray]:
    """Return the enhanced images, or an RUnet's masks, for each (N, H, W) stack."""
    # Imported here, so that the matching processes do not load torch.
    import torch

    from fpfilters_nn.inference.dispatch import compute_all_maps
    from fpfilters_nn.pretrained import load_by_name_or_path

    model = load_by_name_or_path(checkpoints / f"{name}.safetensors" if checkpoints else name)
    model.module.to(device)
    key = "mask" if name in SEGMENTER_FAMILY else "enhanced"
    return [compute_all_maps(model, torch.tensor(stack, device=device))[key].cpu().numpy() for stack in stacks]


def match_real_set(images: np.ndarray, fingers: list[str], seed: int) -> tuple[float, np.ndarray, float]:
    """Return the EER, its bootstrap resamples and the mean NFIQ 2 score."""
    result = evaluate(list(images), fingers, dpi=500)
    return result.eer, bootstrap_eers(result, RESAMPLE_COUNT, seed), np.mean(list(map(nfiq2, images[::NFIQ2_STRIDE])))


def identify_latents(gallery: np.ndarray, probes: np.ndarray) -> Evaluation:
    count = len(gallery)
    pairs = [(0, count), (1, count)]  # `evaluate` requires a genuine and an impostor pair. Only the ranks are used.
    return evaluate([*gallery, *probes], 2 * list(range(count)), dpi=500, protocol=pairs, identify=True)


def main(
    directories: list[Path], checkpoints: Path | None = None, fingers: int = 60, device: str = "cpu", jobs: int = 1
) -> None:
    paths = [sorted(directory.glob("*_*.*")) for directory in directories]
    real_sets = [np.stack(list(map(imread, set_paths))) for set_paths in paths]
    finger_ids = [[finger_and_impression(path)[0] for path in set_paths] for set_paths in paths]
    # Training never uses these seeds. The gallery holds another, undegraded impression of each finger.
    truths = [make_print(seed=seed, impression=1, period=7.5 + seed % 5) for seed in range(fingers)]
    gallery = np.stack([make_print(seed=seed, period=7.5 + seed % 5).image for seed in range(fingers)])
    degraded = np.stack([degrade(truth, KINDS[seed % len(KINDS)], seed=seed) for seed, truth in enumerate(truths)])
    latents = np.stack([degrade(truth, "latent", seed=seed) for seed, truth in enumerate(truths)])
    targets = [np.where(truth.ridges, 0, 255).astype(np.uint8) for truth in truths]

    baselines = {name: family[0] for family in ENHANCER_FAMILIES for name in family}
    matching, identification, psnrs = {}, {}, {}
    with ProcessPoolExecutor(jobs, multiprocessing.get_context("spawn")) as pool:
        for name in ("none", *baselines):
            stacks = [degraded, latents, *real_sets]
            enhanced, probes, *sets = stacks if name == "none" else run_network(name, checkpoints, device, stacks)
            psnrs[name] = np.array(list(map(psnr, enhanced, targets)))
            matching[name] = [pool.submit(match_real_set, sets[i], finger_ids[i], i) for i in range(len(sets))]
            identification[name] = pool.submit(identify_latents, gallery, probes)

        print_header("Network", "Jaccard", "Change from plain")
        overlaps = {}
        for name in SEGMENTER_FAMILY:
            (masks,) = run_network(name, checkpoints, device, [degraded])
            overlaps[name] = np.array([jaccard(mask, truth.mask) for mask, truth in zip(masks, truths, strict=True)])
            change = format_mean_difference(overlaps[name], overlaps["runet"], 3) if name != "runet" else ""
            print_row(name, f"{overlaps[name].mean():.3f}", change)

        set_names = [directory.name for directory in directories]
        print_header("Network", *set_names, "Mean EER, %", "Change from none", "Change from plain", "NFIQ 2")
        mean_eers = {}
        for name, futures in matching.items():
            eers, resamples, qualities = zip(*(future.result() for future in futures), strict=True)
            mean_eers[name] = np.mean([np.r_[pair] for pair in zip(eers, resamples, strict=True)], axis=0)
            differences = [mean_eers[name] - mean_eers[other] for other in ("none", baselines.get(name, name))]
            changes = [format_interval(values[0], values[1:], 2) if values.any() else "" for values in differences]
            print_row(name, *(f"{eer:.2f}" for eer in (*eers, np.mean(eers))), *changes, f"{np.mean(qualities):.1f}")

        print_header("Network", "PSNR, dB", "Change from plain", "Latents at rank 1, %", "Change from plain")
        hits = {name: 100.0 * (future.result().ranks == 1) for name, future in identification.items()}
        for name in hits:
            baseline, cells = baselines.get(name, name), []
            for values, digits in ((psnrs, 2), (hits, 0)):
                change = format_mean_difference(values[name], values[baseline], digits) if name != baseline else ""
                cells += [f"{values[name].mean():.{digits}f}", change]
            print_row(name, *cells)


if __name__ == "__main__":
    typer.run(main)
