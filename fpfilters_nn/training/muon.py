"""Jordan et al.'s Muon: Nesterov momentum, with each matrix's update approximately orthogonalized.

`torch.optim.Muon` always multiplies in bfloat16, which triples the training time on a CPU without native bfloat16.
"""

import math
from typing import Any

import torch
from torch import Tensor

_MOMENTUM = 0.95
_ITERATION_COUNT = 4
# Coefficients of x, x**3 and x**5 in the polynomial that moves the singular values toward 1.
_COEFFICIENTS = (3.4445, -4.775, 2.0315)
_ADAM_UPDATE_RMS = 0.2  # Scaling to the typical RMS of Adam's update lets both optimizers share a learning rate.


def _orthogonalize(matrix: Tensor) -> Tensor:
    """Apply the Newton-Schulz iteration, which is cheaper if `matrix` has fewer rows than columns."""
    linear, cubic, quintic = _COEFFICIENTS
    matrix = matrix / matrix.norm().clamp(min=1e-7)
    for _ in range(_ITERATION_COUNT):
        gram = matrix @ matrix.T
        matrix = matrix.addmm(gram.addmm(gram, gram, beta=cubic, alpha=quintic), matrix, beta=linear)
    return matrix


class Muon(torch.optim.Optimizer):
    def __init__(self, matrices: list[Tensor], *, weight_decay: float, dtype: torch.dtype) -> None:
        super().__init__(matrices, {"lr": 0.0})
        self.weight_decay, self.dtype = weight_decay, dtype

    def step(self, closure: Any = None) -> Any:
        (group,) = self.param_groups
        learning_rate = torch.as_tensor(group["lr"])
        decay = 1 - learning_rate * self.weight_decay
        for matrix in group["params"]:
            if not self.state[matrix]:
                self.state[matrix]["momentum_buffer"] = torch.zeros_like(matrix)
            momentum = self.state[matrix]["momentum_buffer"].lerp_(matrix.grad, 1 - _MOMENTUM)
            update = matrix.grad.lerp(momentum, _MOMENTUM).to(self.dtype)
            direction = _orthogonalize(update.T).T if len(update) > update.shape[1] else _orthogonalize(update)
            matrix.mul_(decay).addcmul_(
                direction, learning_rate, value=-_ADAM_UPDATE_RMS * math.sqrt(max(matrix.shape))
            )
