"""Initialize a MinutiaNet from a RidgeNet, by removing the channels that contribute least.

Each convolution absorbs its removed inputs through their linear regression on the remaining ones.
"""

from collections import defaultdict
from dataclasses import replace

import torch
from torch import Tensor, nn

import fpfilters_nn
from fpfilters_nn.networks.registry import Model
from fpfilters_nn.training.replay import decode_examples, generate_batches

CALIBRATION_RECIPE = fpfilters_nn.Recipe(steps=12, seed=5)
VARIANCE_LAYER, RIDGE_LAYER = "head.output.log_variance.0", "head.output.prediction.0"


def list_channel_groups() -> dict[str, tuple[str | None, str | None]]:
    """Return the input and output group of each layer. The layers of a group must keep the same channels."""
    groups: dict[str, tuple[str | None, str | None]] = {"stem.0": (None, "level1"), "fields": ("level2", None)}
    groups |= dict.fromkeys([RIDGE_LAYER, VARIANCE_LAYER], ("level1", None))
    blocks = {"stem.1": 1}
    for index, merge in enumerate(["head.merge", "up.1", "up.0"]):
        fine, coarse = f"level{index + 1}", f"level{index + 2}"
        groups |= {f"down.{index}.1.0": (fine, coarse), f"down.{index}.1.1": (None, coarse)}
        groups |= dict.fromkeys([f"{merge}.gate", f"{merge}.enlarge"], (coarse, fine))
        blocks |= {f"down.{index}.2": index + 2, f"{merge}.refine": index + 1}
    for block, level in blocks.items():
        groups[f"{block}.first" + (".0" if level > 1 else "")] = f"level{level}", block
        groups[f"{block}.second"] = block, f"level{level}"
        if level > 1:
            groups[f"{block}.first.1"] = None, block
    return groups


def measure_input_moments(network: nn.Module, layer_names: list[str]) -> dict[str, Tensor]:
    """Return the (C, C) second moments of the input channels of each layer."""
    moments: dict[str, Tensor] = defaultdict(lambda: torch.zeros(()))

    def accumulate_moments(name: str, features: Tensor) -> None:
        rows = features.permute(0, 2, 3, 1).flatten(0, 2)
        moments[name] = moments[name] + (rows.T @ rows).double() / len(rows)

    for name in layer_names:
        layer = network.get_submodule(name)
        layer.register_forward_pre_hook(lambda _, inputs, name=name: accumulate_moments(name, *inputs))
    for examples in generate_batches(CALIBRATION_RECIPE, 0, "cpu", workers=0):
        network(decode_examples(examples).image)
    return moments


def regress_channels(moments: Tensor, kept: list[int]) -> Tensor:
    """Return the (C, len(kept)) matrix that predicts all channels from the `kept` ones."""
    regularization = 1e-4 * moments.diag().mean() * torch.eye(len(kept))
    return torch.linalg.solve(moments[kept][:, kept] + regularization, moments[kept]).T


def select_channels(consumers: list[tuple[Tensor, Tensor]], count: int) -> list[int]:
    """Greedily remove the channel with the least unexplained output, given each consumer's moments and kernel."""
    kept = list(range(len(consumers[0][0])))
    while len(kept) > count:
        costs = torch.zeros(len(kept))
        for moments, kernel in consumers:
            precision = torch.linalg.inv(moments[kept][:, kept] + 1e-4 * moments.diag().mean() * torch.eye(len(kept)))
            folded = torch.einsum("oihw,ik->okhw", kernel, regress_channels(moments, kept))
            total = kernel.square().sum((0, 2, 3)) @ moments.diag()
            costs += folded.square().sum((0, 2, 3)) / precision.diag() / total
        del kept[int(costs.argmin())]
    return kept


@torch.no_grad()
def prune_ridgenet(source: Model) -> Model:
    """Return a MinutiaNet with the pruned weights of `source` and an untrained minutia head. It hooks `source`."""
    torch.manual_seed(0)
    target, groups = fpfilters_nn.build("minutianet"), list_channel_groups()
    weights, target_weights = source.module.state_dict(), target.module.state_dict()
    moments = measure_input_moments(source.module, [name for name, (group, _) in groups.items() if group])
    kernels = {name: weights[f"{name}.weight"].double() for name in moments}
    kernels |= {name: kernel.transpose(0, 1) for name, kernel in kernels.items() if name.endswith("enlarge")}
    kept = {}
    for name, (_, group) in groups.items():
        if group and group not in kept:
            consumers = [(moments[other], kernels[other]) for other in moments if groups[other][0] == group]
            kept[group] = select_channels(consumers, len(target_weights[f"{name}.weight"]))
    for name, (input_group, output_group) in groups.items():
        outputs = kept[output_group] if output_group else slice(None)
        for key in [key for key in weights if key.rpartition(".")[0] == name and weights[key].ndim]:
            if input_group and key.endswith("weight"):
                regression = regress_channels(moments[name], kept[input_group])
                kernel = torch.einsum("oihw,ik->okhw", kernels[name][outputs], regression)
                weights[key] = kernel.transpose(0, 1) if name.endswith("enlarge") else kernel
            else:
                weights[key] = weights[key][outputs]
    for parameter in ("weight", "bias"):
        ridges, variance = (weights.pop(f"{layer}.{parameter}") for layer in (RIDGE_LAYER, VARIANCE_LAYER))
        weights[f"head.output.{parameter}"] = torch.cat([ridges, variance.mean(0, keepdim=True)])
    target.module.load_state_dict(target_weights | weights)
    return replace(target, recipes=source.recipes)
