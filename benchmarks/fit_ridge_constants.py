"""Refit the constants of the ridge field and of the prefilter blend, and print them for the source files.

Gauss-Newton steps, with finite differences of the library's own kernels, minimize the error of the filtered ridges on
degraded synthetic and MINEX prints. The first error printed is that of the current constants. After changing any but
the last two, run `fit_segmentation.py` and `fit_ridge_models.py`.
"""

import datasets
import numpy as np
import ridge_examples
from scipy import ndimage

from fpfilters.backend.replay import clear_replay_caches
from fpfilters.batching import Batch
from fpfilters.filters import prefilter_blend
from fpfilters.pipeline import Pipeline
from fpfilters.ridges import noise_level, normalization, orientation_frequency, prefilter, spectral_voting

CONSTANTS = [
    (normalization, "SHADING_SIGMA"),
    (spectral_voting, "INITIAL_FREQUENCY_PRIOR"),
    (spectral_voting, "GUIDED_FREQUENCY_PRIOR"),
    (spectral_voting, "ORIENTATION_PRIOR_STRENGTH"),
    (spectral_voting, "LOG_FREQUENCY_PRIOR_STD"),
    (spectral_voting, "INITIAL_HALF_WEIGHT_POWER"),
    (spectral_voting, "GUIDED_HALF_WEIGHT_POWER"),
    (spectral_voting, "HALF_CONFIDENCE_WEIGHT"),
    (orientation_frequency, "PRIOR_SIGMAS"),
    (orientation_frequency, "FINAL_VOTE_SIGMAS"),
    (noise_level, "NOISE_SIGMA"),
    (prefilter, "PREFILTER"),
    (prefilter_blend, "PREFILTER_WEIGHT"),
    (prefilter_blend, "PREFILTER_NOISE_RATE"),
]
CURRENT_VALUES = [getattr(module, name) for module, name in CONSTANTS]
METHODS = ("gabor", "diffusion")
"""Only the second uses the last two constants."""
FINGER_COUNT, COPY_COUNT, STEP_COUNT = 24, 3, 4
"""FINGER_COUNT synthetic and as many real fingers are used for fitting, and as many again for checking."""
DIFFERENCE_STEP, DAMPING, STEP_LENGTHS = 0.04, 1e-3, (0, 1, 2, 4, 8)
"""The parameters are the logarithms of factors on the current values."""


def set_constants(log_factors: np.ndarray) -> None:
    factors = iter(np.exp(log_factors).tolist())
    for (module, name), current in zip(CONSTANTS, CURRENT_VALUES, strict=True):
        values = [value * next(factors) for value in np.ravel(current).tolist()]
        setattr(module, name, getattr(current, "_make", tuple)(values) if np.ndim(current) else values[0])
    clear_replay_caches()


class Objective:
    def __init__(self, examples: list[ridge_examples.Example]) -> None:
        self.images, _, weights = map(np.stack, zip(*examples, strict=True))
        self.masks, self.true_signal = weights > 0, ridge_examples.compute_truth(examples).signal.clip(-1, 1)
        self.is_labelled = weights[:, ::2, ::2] > 0.5

    def compute_residuals(self, log_factors: np.ndarray) -> np.ndarray:
        """The true masks replace the segmentation, which is fitted to the current constants."""
        set_constants(log_factors)
        stacks = Batch(self.images, dpi=500, mask=self.masks, light_ridges=False).stacks
        signals = np.concatenate(
            [[pipeline.filter_ridges(method, False) for method in METHODS] for pipeline in map(Pipeline, stacks)],
            axis=1,
        )
        signals /= np.sqrt(2 * ndimage.uniform_filter(signals**2, 9, axes=(2, 3)).clip(0) + 1e-3)
        return (signals.clip(-1, 1) - self.true_signal)[:, self.is_labelled].ravel()[::3]

    def compute_error(self, log_factors: np.ndarray) -> float:
        return float(np.mean(self.compute_residuals(log_factors) ** 2))

    def improve_parameters(self, log_factors: np.ndarray) -> np.ndarray:
        residuals, steps = self.compute_residuals(log_factors), DIFFERENCE_STEP * np.eye(len(log_factors))
        jacobian = (
            np.array([self.compute_residuals(log_factors + step) - residuals for step in steps]) / DIFFERENCE_STEP
        )
        hessian = jacobian @ jacobian.T / len(residuals) + DAMPING * np.eye(len(log_factors))
        direction = -np.linalg.solve(hessian, jacobian @ residuals / len(residuals))
        return min((log_factors + length * direction for length in STEP_LENGTHS), key=self.compute_error)


def main() -> None:
    images = datasets.load_dataset(datasets.build_parser(__doc__).parse_args().data, "minex").images
    fingers = list(
        map(ridge_examples.label_real_print, images[:: len(images) // (2 * FINGER_COUNT)][: 2 * FINGER_COUNT])
    )
    fingers += map(ridge_examples.make_synthetic_finger, range(2 * FINGER_COUNT))
    training, held_out = (
        Objective(list(ridge_examples.generate_examples(fingers[half::2], COPY_COUNT, seed=10 + half)))
        for half in (0, 1)
    )
    log_factors = np.zeros(sum(map(np.size, CURRENT_VALUES)))
    for step in range(STEP_COUNT + 1):
        log_factors = training.improve_parameters(log_factors) if step else log_factors
        errors = training.compute_error(log_factors), held_out.compute_error(log_factors)
        print("Mean squared error {:.5f}, held out {:.5f}".format(*errors), flush=True)
    for (module, name), current in zip(CONSTANTS, CURRENT_VALUES, strict=True):
        print(f"{module.__name__}.{name} = {np.round(getattr(module, name), 3)}, now {np.array(current)}")


if __name__ == "__main__":
    main()
