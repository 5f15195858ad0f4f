"""Run the backbone of RidgeNet or MinutiaNet stage by stage, tiling each stage, to bound a large image's memory."""

from collections.abc import Callable

from torch import Tensor

from fpfilters_nn.inference.tiling import Maps, map_tiles, to_network_input
from fpfilters_nn.networks.ridgenet import Features, RidgeNet, normalize_images

# Tile sizes in pixels. On the host, a tile fits in the CPU caches.
HOST_TILE_SIZE, _GPU_TILE_SIZE = 640, 4096
# Level 1 of a large image uses smaller tiles on the host, which lowers the peak memory.
_LOW_MEMORY_ENCODER_TILE_SIZE, _LOW_MEMORY_HEAD_TILE_SIZE = 400, 272
# Tile overlaps in pixels. Each covers the receptive field of its stage, so tiling does not change the result.
_NORMALIZATION_MARGIN, _LEVELS_1_2_MARGIN, _LEVEL3_MARGIN, _DECODER_MARGIN = 24, 32, 48, 32

type Stage = Callable[..., Maps]
"""Takes the network and a tile of each input."""


class StageRunner:
    """Runs `network` on (N, H, W) uint8 `images`, with H and W multiples of `BLOCK_SIZE`. The maps may be float16."""

    def __init__(self, network: RidgeNet, images: Tensor) -> None:
        self._network, self._images = network, images
        self._tile_size = _GPU_TILE_SIZE if images.is_cuda else HOST_TILE_SIZE
        self._is_large = images[0].numel() > 3 * self._tile_size**2
        self._encoder_tile_size = self._head_tile_size = self._tile_size
        if self._is_large and not images.is_cuda:
            self._encoder_tile_size, self._head_tile_size = _LOW_MEMORY_ENCODER_TILE_SIZE, _LOW_MEMORY_HEAD_TILE_SIZE

    def _run_stage(self, stage: Stage, tile_size: int, margin: int, *inputs: Tensor) -> Maps:
        """Intermediate maps dominate the memory of a large image, so they are then stored as float16."""

        def run_tile(*tiles: Tensor) -> Maps:
            outputs = stage(self._network, *(tile.float() for tile in tiles))
            return {name: tensor.half() for name, tensor in outputs.items()} if self._is_large else outputs

        return map_tiles(run_tile, self._images.shape[1:], tile_size, margin, *inputs)

    def run_backbone(self) -> Features:
        run_stage, tile_size = self._run_stage, self._tile_size
        maps = run_stage(_normalize_images, tile_size, _NORMALIZATION_MARGIN, self._images)
        maps |= run_stage(_encode_levels_1_2, self._encoder_tile_size, _LEVELS_1_2_MARGIN, maps.pop("normalized"))
        maps |= run_stage(_encode_level3, tile_size, _LEVEL3_MARGIN, maps["level2"])
        maps["level4"] = self._network.encode_level4(maps["level3"].float())
        maps |= run_stage(_decode_level3, tile_size, _DECODER_MARGIN, maps.pop("level3"), maps.pop("level4"))
        maps |= run_stage(_decode_level2, tile_size, _DECODER_MARGIN, maps.pop("level2"), maps.pop("decoded_level3"))
        return Features(**maps)

    def run_head(self, head: Stage, margin: int, *inputs: Tensor) -> Maps:
        return self._run_stage(head, self._head_tile_size, margin, *inputs)


def _normalize_images(network: RidgeNet, images: Tensor) -> Maps:
    normalized, brightness, contrast = normalize_images(to_network_input(images))
    return {"normalized": normalized, "brightness": brightness, "contrast": contrast}


def _encode_levels_1_2(network: RidgeNet, normalized: Tensor) -> Maps:
    level1, level2 = network.encode_levels_1_2(normalized)
    return {"level1": level1, "level2": level2}


def _encode_level3(network: RidgeNet, level2: Tensor) -> Maps:
    return {"level3": network.encode_level3(level2)}


def _decode_level3(network: RidgeNet, level3: Tensor, level4: Tensor) -> Maps:
    return {"decoded_level3": network.decode_level3(level3, level4)}


def _decode_level2(network: RidgeNet, level2: Tensor, decoded_level3: Tensor) -> Maps:
    context, mask_logit, orientation = network.decode_level2(level2, decoded_level3)
    return {"context": context, "mask_logit": mask_logit, "orientation": orientation}
