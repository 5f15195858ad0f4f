"""The loss function and optimizers of each architecture."""

from abc import ABC, abstractmethod
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from fpfilters_nn.candidates import CELL_SIZE, find_candidates
from fpfilters_nn.functional import compute_local_mean, upsample_bilinear
from fpfilters_nn.losses import classification_loss, regression_loss
from fpfilters_nn.networks.deconvnet import DeConvNet
from fpfilters_nn.networks.gan import Discriminator, Generator
from fpfilters_nn.networks.minutianet import MIN_CANDIDATE_PROBABILITY, MinutiaNet
from fpfilters_nn.networks.registry import Model
from fpfilters_nn.networks.ridgenet import BLOCK_SIZE, Features, RidgeNet
from fpfilters_nn.networks.runet import PASS_WEIGHTS, RUnet
from fpfilters_nn.training.minutia_labels import label_candidates
from fpfilters_nn.training.muon import Muon
from fpfilters_nn.training.replay import Batch


def _view_as_matrix(kernel: Tensor) -> Tensor:
    return kernel.permute(0, 2, 3, 1).flatten(1)  # A view, because kernels are stored channels last.


class Trainer(nn.Module, ABC):
    """A network with its optimizers and, for a GAN, its discriminator."""

    default_learning_rate: float
    adam_betas = (0.9, 0.999)
    output_layers: tuple[str, ...] = ("output",)  # Prefixes of parameter names.

    def __init__(self, model: Model, *, bfloat16: bool, muon: bool) -> None:
        super().__init__()
        self.model, self.network, self.mixed_precision = model, model.module, bfloat16
        self.device = next(self.network.parameters()).device
        self._add_auxiliary_networks()
        self.optimizers = self._create_optimizers(muon)
        # A tensor, so that a captured CUDA graph reads the current value.
        self._learning_rate = torch.tensor(self.default_learning_rate, device=self.device)
        for optimizer in self.optimizers:
            optimizer.param_groups[0] |= {"lr": self._learning_rate, "capturable": self.device.type == "cuda"}

    def set_learning_rate(self, learning_rate: float) -> None:
        self._learning_rate.fill_(learning_rate)

    def _add_auxiliary_networks(self) -> None:
        """Register the modules that are trained along with the network."""

    def _create_optimizers(self, muon: bool) -> list[torch.optim.Optimizer]:
        """With `muon`, Muon optimizes the kernels of the network's hidden layers. Adam optimizes all else."""
        self.kernels: list[Any] = [
            parameter
            for name, parameter in self.network.named_parameters()
            if muon and parameter.ndim == 4 and not name.startswith(self.output_layers)
        ]
        self.matrices = [_view_as_matrix(kernel.detach()) for kernel in self.kernels]
        kernel_ids = set(map(id, self.kernels))
        adam_parameters = [parameter for parameter in self.parameters() if id(parameter) not in kernel_ids]
        adam = torch.optim.Adam(adam_parameters, betas=self.adam_betas, fused=True)
        dtype = torch.bfloat16 if self.mixed_precision else torch.float32
        return [Muon(self.matrices, weight_decay=0.05, dtype=dtype), adam] if muon else [adam]

    def _autocast(self, batch: Batch) -> Any:
        return torch.autocast(batch.image.device.type, torch.bfloat16, enabled=self.mixed_precision)

    @abstractmethod
    def compute_loss(self, batch: Batch) -> Tensor: ...

    def run_step(self, batch: Batch) -> Tensor:
        """Run one optimizer step on `batch`, and return the loss."""
        loss = self.compute_loss(batch)
        self.zero_grad()
        loss.backward()
        if self.kernels:
            nn.utils.clip_grad_norm_(self.network.parameters(), 1.0)
        for matrix, kernel in zip(self.matrices, self.kernels, strict=True):
            matrix.grad = _view_as_matrix(kernel.grad)
        for optimizer in self.optimizers:
            optimizer.step()
        return loss.detach()

    def export_state(self) -> dict[str, Tensor]:
        """Return all weights, and the optimizer state under keys of the form optimizer_index/parameter_index/key."""
        optimizer_state = {
            f"{optimizer_index}/{parameter}/{key}": value
            for optimizer_index, optimizer in enumerate(self.optimizers)
            for parameter, items in optimizer.state_dict()["state"].items()
            for key, value in items.items()
        }
        return self.state_dict() | optimizer_state

    def restore_state(self, state: dict[str, Tensor]) -> None:
        self.load_state_dict({name: value for name, value in state.items() if "/" not in name})
        for name, value in state.items():
            if "/" in name:
                optimizer_index, index, key = name.split("/")
                optimizer = self.optimizers[int(optimizer_index)]
                parameter = optimizer.param_groups[0]["params"][int(index)]
                # A fused optimizer requires its state to have the strides of the parameter.
                restored = torch.empty_like(parameter).copy_(value) if value.ndim else value.to(parameter.device)
                optimizer.state[parameter][key] = restored


class _RidgeNetTrainer(Trainer):
    default_learning_rate = 1e-3
    adam_betas = (0.9, 0.98)
    output_layers = ("fields", "head.output", "minutia_head.output", "mask_refiner.output")
    extrapolation_margin = 2  # Blocks beyond the mask in which ridges continue, so that they fade without endings.
    mask_weight, orientation_weight, variance_weight = 0.35, 0.3, 0.02

    def compute_loss(self, batch: Batch) -> Tensor:
        with self._autocast(batch):
            logit, log_variance, features = self.network(batch.image)
        return self._compute_ridge_loss(batch, logit, log_variance, features)

    def _compute_variance_loss(self, signal: Tensor, log_variance: Tensor, target: Tensor, weight: Tensor) -> Tensor:
        return regression_loss(signal, log_variance, target, weight=weight)

    def _compute_ridge_loss(self, batch: Batch, logit: Tensor, log_variance: Tensor, features: Features) -> Tensor:
        mask, orientation, label_weight = (
            functional.avg_pool2d(target, BLOCK_SIZE) for target in (batch.mask, batch.orientation, batch.label_weight)
        )
        dilated_mask = functional.max_pool2d(mask, 2 * self.extrapolation_margin + 1, 1, self.extrapolation_margin)
        ridges = batch.ridges * functional.interpolate(dilated_mask, scale_factor=BLOCK_SIZE)
        weight = batch.label_weight * (1 + batch.mask) / 2
        # Detached, because a large variance would otherwise suppress the gradient in the most degraded regions.
        prediction = torch.tanh(logit.detach() / 2)
        return (
            functional.binary_cross_entropy_with_logits(logit, (ridges + 1) / 2, weight)
            + self.mask_weight * functional.binary_cross_entropy_with_logits(features.mask_logit, mask)
            + self.orientation_weight * (mask * label_weight * (features.orientation - orientation) ** 2).mean()
            + self.variance_weight * self._compute_variance_loss(prediction, log_variance, ridges, weight)
        )


class _MinutiaNetTrainer(_RidgeNetTrainer):
    network: MinutiaNet
    mask_weight = 0.45
    minutia_weight = 3.0  # Per cell. About 1% of the cells have a candidate.

    def _compute_variance_loss(self, signal: Tensor, log_variance: Tensor, target: Tensor, weight: Tensor) -> Tensor:
        """The target is the RMS error over 12 x 12 pixels, which does not vary with the phase of the ridges."""
        error = compute_local_mean(functional.avg_pool2d((signal - target) ** 2, CELL_SIZE), 3).sqrt()
        cell_weight = functional.avg_pool2d(weight, CELL_SIZE)
        return regression_loss(torch.zeros_like(error), log_variance, error, weight=cell_weight)

    def compute_loss(self, batch: Batch) -> Tensor:
        with self._autocast(batch):
            features = self.network.run_backbone(batch.image)
            decoded = self.network.head.decode_level1(features.level1, features.context)
            logit, log_variance = self.network.decode_ridges(decoded)
            mask_logit = self.network.refine_mask(features)
            signal, mask = torch.tanh(logit.detach() / 2), mask_logit.detach().sigmoid()
            candidates = find_candidates(signal)
            minutia_logit = self.network.classify_candidates(decoded, signal, log_variance, mask, candidates)
        is_foreground = upsample_bilinear(mask, BLOCK_SIZE // CELL_SIZE) > MIN_CANDIDATE_PROBABILITY
        weight = candidates.presence * is_foreground * functional.avg_pool2d(batch.label_weight, CELL_SIZE)
        labels = label_candidates(candidates, batch.ridges, batch.mask)
        minutia_loss = functional.binary_cross_entropy_with_logits(minutia_logit, labels, weight)
        mask_loss = functional.binary_cross_entropy_with_logits(
            mask_logit, functional.avg_pool2d(batch.mask, BLOCK_SIZE)
        )
        ridge_loss = self._compute_ridge_loss(batch, logit, log_variance, features)
        return ridge_loss + self.minutia_weight * minutia_loss + self.mask_weight * mask_loss


class _RegressionTrainer(Trainer):
    default_learning_rate = 1e-3

    def compute_loss(self, batch: Batch) -> Tensor:
        with self._autocast(batch):
            output = self.network(batch.image).float()
        if self.model.has_variance:
            return regression_loss(output[:, :1], output[:, 1:], batch.target_image)
        return functional.mse_loss(output, batch.target_image)


class _RUnetTrainer(Trainer):
    default_learning_rate = 3e-3
    network: RUnet

    def compute_loss(self, batch: Batch) -> Tensor:
        with self._autocast(batch):
            outputs = self.network.run_passes(batch.image)
        losses = [self._compute_pass_loss(output.float(), batch.mask[:, 0].long()) for output in outputs]
        return torch.stack([weight * loss for weight, loss in zip(PASS_WEIGHTS, losses, strict=True)]).sum()

    def _compute_pass_loss(self, output: Tensor, mask: Tensor) -> Tensor:
        if self.model.has_variance:
            return classification_loss(output[:, :2], output[:, 2:], mask)
        return functional.cross_entropy(output, mask)


class _GanTrainer(Trainer):
    default_learning_rate = 2e-4
    adam_betas = (0.5, 0.999)
    reconstruction_weight = 10.0

    def _add_auxiliary_networks(self) -> None:
        self.discriminator = Discriminator(self.model.width)
        self.discriminator.to(self.device).to(memory_format=torch.channels_last)

    def compute_loss(self, batch: Batch) -> Tensor:
        """Return the sum of the generator and discriminator losses. Each has gradients only for its own network."""
        frozen = {name: parameter.detach() for name, parameter in self.discriminator.named_parameters()}
        with self._autocast(batch):
            output = self.network(batch.image).float()
            fake_pair = torch.cat([batch.image, output[:, :1]], dim=1)
            real_logits = self.discriminator(torch.cat([batch.image, batch.target_image], dim=1))
            fake_logits = self.discriminator(fake_pair.detach())
            generator_logits = torch.func.functional_call(self.discriminator, frozen, fake_pair)
        if self.model.has_variance:
            reconstruction_loss = regression_loss(output[:, :1], output[:, 1:], batch.target_image)
        else:
            reconstruction_loss = functional.l1_loss(output, batch.target_image)
        discriminator_loss = (_compute_cross_entropy(real_logits) + _compute_cross_entropy(-fake_logits)) / 2
        return (
            discriminator_loss
            + _compute_cross_entropy(generator_logits)
            + self.reconstruction_weight * reconstruction_loss
        )


def _compute_cross_entropy(logits: Tensor) -> Tensor:
    """Return the binary cross-entropy of `logits` against a target of 1."""
    return functional.softplus(-logits.float()).mean()


def create_trainer(model: Model, *, bfloat16: bool = False, pretraining: bool = False) -> Trainer:
    """Create the trainer for `model`, which must already be on its training device."""
    trainer_classes: dict[type, Any] = {
        MinutiaNet: _MinutiaNetTrainer,
        RidgeNet: _RidgeNetTrainer,
        Generator: _RegressionTrainer if pretraining else _GanTrainer,
        DeConvNet: _RegressionTrainer,
        RUnet: _RUnetTrainer,
    }
    return trainer_classes[type(model.module)](
        model, bfloat16=bfloat16, muon=pretraining or isinstance(model.module, RidgeNet)
    )
