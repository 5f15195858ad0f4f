"""Export of `enhance` as an ONNX graph."""

import copy
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from fpfilters.extension import import_optional, write_atomically
from fpfilters_nn.checkpoints import FilePath
from fpfilters_nn.inference.minutianet import render_ridges
from fpfilters_nn.inference.tiling import to_network_input
from fpfilters_nn.networks.minutianet import MinutiaNet
from fpfilters_nn.networks.registry import Model
from fpfilters_nn.networks.ridgenet import BLOCK_SIZE
from fpfilters_nn.pretrained import get_model_on_device, resolve_minutianet

_OPSET_VERSION = 18
_EXAMPLE_SHAPE = (2, 203, 171)


class _Enhancer(nn.Module):
    """`compute_minutianet_maps` without the tiling and the bounding box, whose control flow depends on the input."""

    def __init__(self, network: MinutiaNet) -> None:
        super().__init__()
        self.network = network

    def forward(self, image: Tensor) -> Tensor:
        _, height, width = image.shape
        padded = image
        for axis, length in ((1, height), (2, width)):  # In this form, the tracer knows that 8 divides each side.
            padded_length = (length + BLOCK_SIZE - 1) // BLOCK_SIZE * BLOCK_SIZE
            padded = padded.index_select(axis, torch.arange(padded_length).clamp(max=length - 1))
        features = self.network.run_backbone(to_network_input(padded))
        signal, variance = self.network.predict_signal(features.level1, features.context)
        return render_ridges(signal, variance, self.network.refine_mask(features).sigmoid())[0][:, 0, :height, :width]


def export_onnx(path: FilePath, *, model: Model | FilePath | None = None) -> None:
    """Write `enhance` as one ONNX file, with the weights, the normalization and the rendering.

    The input "image" and the output "enhanced" are uint8 of shape (batch, height, width), all three dynamic. The graph
    expects dark ridges at 440 to 600 dpi: it equals ``enhance(image, dpi=500, light_ridges=False)``.

    Parameters
    ----------
    path : str or path
        It is replaced atomically.
    model : Model, str or path, optional
        A minutianet. The default is the pretrained one.
    """
    network: Any = copy.deepcopy(get_model_on_device(resolve_minutianet(model), torch.device("cpu")).module)
    import_optional("onnxscript", "torch")
    program = torch.onnx.export(
        _Enhancer(network).eval(),
        (torch.zeros(_EXAMPLE_SHAPE, dtype=torch.uint8),),
        output_names=["enhanced"],
        dynamic_shapes={"image": {0: "batch", 1: "height", 2: "width"}},
        opset_version=_OPSET_VERSION,
        verbose=False,
    )
    assert program is not None
    program.model.graph.outputs[0].shape = program.model.graph.inputs[0].shape  # The tracer leaves min() expressions.
    write_atomically(Path(path), program.model_proto.SerializeToString())
