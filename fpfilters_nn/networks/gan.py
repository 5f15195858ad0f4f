"""FP-E-GAN: the ResNet generator and PatchGAN discriminator of pix2pix, for one grayscale channel."""

from torch import Tensor, nn

from fpfilters_nn.networks.layers import append_norm_relu, scale_channels

_RESIDUAL_BLOCK_COUNT = 9


def _make_reflect_convolution(in_channels: int, out_channels: int, kernel_size: int) -> nn.Conv2d:
    return nn.Conv2d(in_channels, out_channels, kernel_size, padding=kernel_size // 2, padding_mode="reflect")


def _initialize_weights(layer: nn.Module) -> None:
    if isinstance(layer, nn.Conv2d | nn.ConvTranspose2d):
        nn.init.normal_(layer.weight, std=0.02)


class _ResidualBlock(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()
        self.change = nn.Sequential(  # The residual branch. The attribute name is a checkpoint key.
            append_norm_relu(_make_reflect_convolution(channels, channels, 3)),
            _make_reflect_convolution(channels, channels, 3),
            nn.BatchNorm2d(channels),
        )

    def forward(self, features: Tensor) -> Tensor:
        return features + self.change(features)


class Generator(nn.Module):
    """Maps (N, 1, H, W) images in [-1, 1] to enhanced images. H and W are multiples of 4."""

    def __init__(self, width: float = 1.0) -> None:
        super().__init__()
        fine, middle, coarse = (scale_channels(count, width) for count in (64, 128, 256))
        self.body = nn.Sequential(
            append_norm_relu(_make_reflect_convolution(1, fine, 7)),
            append_norm_relu(nn.Conv2d(fine, middle, 3, stride=2, padding=1)),
            append_norm_relu(nn.Conv2d(middle, coarse, 3, stride=2, padding=1)),
            *(_ResidualBlock(coarse) for _ in range(_RESIDUAL_BLOCK_COUNT)),
            append_norm_relu(nn.ConvTranspose2d(coarse, middle, 3, stride=2, padding=1, output_padding=1)),
            append_norm_relu(nn.ConvTranspose2d(middle, fine, 3, stride=2, padding=1, output_padding=1)),
        )
        self.output = nn.Sequential(_make_reflect_convolution(fine, 1, 7), nn.Tanh())
        self.apply(_initialize_weights)

    def forward(self, images: Tensor) -> Tensor:
        return self.output(self.body(images))


def build_variance_branch(width: float = 1.0) -> nn.Module:
    """Build DU-GAN's log-variance branch. The paper gives only its parameter count, 10,049, which this one matches."""
    fine, hidden = scale_channels(64, width), scale_channels(16, width)
    return nn.Sequential(
        append_norm_relu(_make_reflect_convolution(fine, hidden, 3)), _make_reflect_convolution(hidden, 1, 7)
    ).apply(_initialize_weights)


class Discriminator(nn.Sequential):
    """Maps (N, 2, H, W), a degraded and a clean image, to one real/fake logit per 70 x 70 patch."""

    def __init__(self, width: float = 1.0) -> None:
        channels = [scale_channels(count, width) for count in (64, 128, 256, 512)]
        layers = [nn.Conv2d(2, channels[0], 4, 2, 1), nn.LeakyReLU(0.2)]
        for in_channels, out_channels, stride in zip(channels, channels[1:], (2, 2, 1), strict=False):
            convolution = nn.Conv2d(in_channels, out_channels, 4, stride, 1)
            layers += [convolution, nn.BatchNorm2d(out_channels), nn.LeakyReLU(0.2)]
        super().__init__(*layers, nn.Conv2d(channels[-1], 1, 4, 1, 1))
        self.apply(_initialize_weights)
