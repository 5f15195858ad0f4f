"""A substitute for the DeConvNet of Schuch et al., whose architecture Joshi et al. do not specify."""

from torch import Tensor, nn

from fpfilters_nn.networks.layers import append_norm_relu, scale_channels


class DeConvNet(nn.Module):
    """An autoencoder from (N, 1, H, W) images in [-1, 1] to enhanced images. H and W are multiples of 8."""

    def __init__(self, width: float = 1.0) -> None:
        super().__init__()
        fine, middle, coarse = (scale_channels(count, width) for count in (32, 64, 128))
        encoder_channels = [(1, fine), (fine, middle), (middle, coarse)]
        decoder_channels = [(coarse, middle), (middle, fine), (fine, fine)]
        self.body = nn.Sequential(
            *(append_norm_relu(nn.Conv2d(*channels, 5, stride=2, padding=2)) for channels in encoder_channels),
            append_norm_relu(nn.Conv2d(coarse, coarse, 3, padding=1)),
            *(append_norm_relu(nn.ConvTranspose2d(*channels, 4, stride=2, padding=1)) for channels in decoder_channels),
        )
        self.output = nn.Sequential(nn.Conv2d(fine, 1, 3, padding=1), nn.Tanh())
        # Zero-mean first-layer kernels ignore brightness. Without them, training stalls on a blurred output.
        first_kernels = next(self.parameters()).detach()
        first_kernels -= first_kernels.mean((2, 3), keepdim=True)

    def forward(self, images: Tensor) -> Tensor:
        return self.output(self.body(images))
