"""The training configuration: every setting that affects the weights. This module does not import torch."""

from dataclasses import dataclass

from fpfilters.extension import validation

_PATCH_MULTIPLE = 32  # RidgeNet's coarsest stride, in pixels.
_MINIMUM_VALUES = {"steps": 1, "batch": 1, "patch": _PATCH_MULTIPLE, "seed": 0, "reuse": 1, "buffer_size": 1}


@dataclass(frozen=True)
class Recipe:
    """The configuration of a training run.

    Attributes
    ----------
    network : str
        "minutianet", "ridgenet" or one of `VARIANTS`.
    width : float
        Multiplier of the channel count of every layer.
    steps, batch, patch : int
        The number of optimizer steps, the patches per batch, and the patch size in pixels, a multiple of 32.
    rate : float or None
        Peak learning rate. The default depends on the network, and is divided by 4 with `start` or `prints`.
    seed : int
        Seed of the initial weights, the examples and the dropout masks.
    bfloat16 : bool
        Use mixed precision. It is faster on hardware with native bfloat16, and much slower on other CPUs.
    start : str or None
        The initial checkpoint: a path or the name of a pretrained network. It overrides `network` and `width`.
        "shipped" means "minutianet" if that is `network`, and otherwise "ridgenet".
    prints : str or None
        A directory of unlabeled real prints to mix with the synthetic ones. The default `start` is then "shipped".
    reuse : int
        Mean number of times that each generated example is sampled. Raise it until the workers keep up with the device.
    buffer_size : int
        Capacity of the replay buffer, in patches. It takes ``6 * patch**2`` bytes per patch on the training device.
    teacher : str or None
        The checkpoint that provides the pseudo-labels of `prints`. The default is `start`.
    pretraining : bool
        Train one of `VARIANTS` with Muon instead of the paper's Adam, and a GAN's generator by its squared error,
        without a discriminator. This converges much faster. It has no effect on the other networks.
    """

    network: str = "minutianet"
    width: float = 1.0
    steps: int = 4000
    batch: int = 8
    patch: int = 160
    rate: float | None = None
    seed: int = 0
    bfloat16: bool = False
    start: str | None = None
    prints: str | None = None
    reuse: int = 1
    buffer_size: int = 2048
    teacher: str | None = None
    pretraining: bool = False

    def __post_init__(self) -> None:
        for name, minimum in _MINIMUM_VALUES.items():
            value = getattr(self, name)
            if not isinstance(value, int) or not minimum <= value < 2**31:
                raise ValueError(f"{name} must be an integer from {minimum} to 2**31 - 1; got {value!r}.")
        if self.patch % _PATCH_MULTIPLE:
            raise ValueError(f"patch must be a multiple of {_PATCH_MULTIPLE}; got {self.patch}.")
        is_new_unet = self.network in ("minutianet", "ridgenet") and not (self.start or self.prints)
        if is_new_unet and (self.batch, self.patch) == (1, _PATCH_MULTIPLE):
            raise ValueError(
                f"Training {self.network} from scratch requires batch >= 2 or patch >= 64; got batch=1, patch=32."
            )
        if self.rate is not None:
            validation.check_number(self.rate, "rate", 1e-8, 1)
