import numpy as np
import pytest
import torch

import fpfilters_nn
from fpfilters.evaluation import jaccard
from fpfilters.synthetic import degrade
from fpfilters_nn.networks.gan import Discriminator
from fpfilters_nn.pretrained import PRETRAINED_PATHS


@pytest.mark.parametrize(
    ("name", "count"),
    [
        ("fp-e-gan", 11_376_129),  # These three are in the paper's Table 13.
        ("mu-gan", 11_376_129),
        ("du-gan", 11_386_178),
        ("deconvnet", 586_209),
        ("du-deconvnet", 586_209 + 289),
        ("runet", 782_882),
        ("du-runet", 782_882 + 18),
    ],
)
def test_parameters_at_full_width(name, count):
    with torch.device("meta"):
        assert fpfilters_nn.build(name).parameter_count == count


def test_discriminator_outputs_30_by_30_logits():
    with torch.device("meta"):
        discriminator = Discriminator()
        assert discriminator(torch.empty(1, 2, 256, 256)).shape == (1, 1, 30, 30)
    assert sum(parameter.numel() for parameter in discriminator.parameters()) == 2_765_505


@pytest.mark.parametrize("name", fpfilters_nn.VARIANTS)
def test_variant_returns_only_its_outputs(name, image):
    model = fpfilters_nn.build(name, width=0.06)
    prediction = fpfilters_nn.predict(image[:37, :50], dpi=500, model=model, samples=2)
    expected = {"mask" if "runet" in name else "enhanced"}
    expected |= {"mu": {"model_uncertainty"}, "du": {"data_uncertainty"}}.get(name[:2], set())
    assert {key: value.shape for key, value in vars(prediction).items() if value is not None} == dict.fromkeys(
        expected, (37, 50)
    )


@pytest.mark.parametrize(("name", "width", "argument_name"), [("unet", 1, "network"), ("runet", 0, "width")])
def test_invalid_argument_is_named(name, width, argument_name):
    with pytest.raises(ValueError, match=argument_name):
        fpfilters_nn.build(name, width=width)


@pytest.mark.parametrize("name", fpfilters_nn.VARIANTS)
def test_pretrained_variant_recovers_the_print(name, finger):
    prediction = fpfilters_nn.predict(degrade(finger, "dry", seed=1), dpi=500, model=name, samples=2)
    if "runet" in name:
        assert jaccard(prediction.mask, finger.mask) > 0.9
    else:
        assert np.mean((prediction.enhanced < 128) == finger.ridges) > 0.88


@pytest.mark.parametrize("name", ["du-gan", "mu-runet"])
def test_pretrained_variant_finds_nothing_in_a_blank_image(name, image):
    images = np.stack([image[70:198, 50:178], np.full((128, 128), 200, np.uint8)])
    prediction = fpfilters_nn.predict(images, dpi=500, model=name, samples=2)
    foreground = prediction.mask if "runet" in name else prediction.enhanced < 255
    assert foreground.any(axis=(1, 2)).tolist() == [True, False]


def test_pretrained_variants_total_under_12_megabytes():
    assert sum(PRETRAINED_PATHS[name].stat().st_size for name in fpfilters_nn.VARIANTS) < 12e6
