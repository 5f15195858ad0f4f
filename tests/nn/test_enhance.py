"""Tests of the pretrained networks through the public functions."""

import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from PIL import Image, ImageDraw
from scipy import ndimage

import fpfilters
import fpfilters_nn
from fpfilters.cli import main
from fpfilters.evaluation import jaccard
from fpfilters.synthetic import KINDS
from fpfilters_nn import enhance, predict
from fpfilters_nn.inference import minutianet, ridgenet, stages, tiling
from fpfilters_nn.interop import from_torch, to_torch
from fpfilters_nn.training.validation import make_validation_prints
from tests.fixtures import compute_correlation, generate_noise, generate_print, generate_varying_period

UNCERTAINTIES = ("data_uncertainty", "model_uncertainty")
KNOWN_FAILURE = pytest.mark.xfail(strict=True, reason="a limit of the pretrained MinutiaNet, in docs/network.md")


def compute_ridge_accuracy(enhanced, finger):
    return np.mean(((enhanced < 128) == finger.ridges)[ndimage.binary_erosion(finger.mask, iterations=10)])


def compute_absolute_difference(first, second):
    return np.abs(np.asarray(first, int) - np.asarray(second, int))


def test_held_out_prints_are_accurate_and_errors_have_high_uncertainty():
    fingers, images = make_validation_prints(2 * len(KINDS))
    prediction = predict(images, dpi=500, samples=4)
    assert np.mean(list(map(compute_ridge_accuracy, prediction.enhanced, fingers))) > 0.9
    assert np.mean([jaccard(mask, finger.mask) for mask, finger in zip(prediction.mask, fingers, strict=True)]) > 0.95
    error_mask = (prediction.enhanced < 128) != np.stack([finger.ridges for finger in fingers])
    for name in UNCERTAINTIES:
        assert getattr(prediction, name)[error_mask].mean() > 2 * getattr(prediction, name)[~error_mask].mean()


def test_damage_to_a_real_print_raises_uncertainty_and_fades(data):
    image = fpfilters.imread(data / "fvc2002" / "DB1_B" / "101_1.tif")
    before = predict(image, dpi=500)
    y, x = map(round, ndimage.center_of_mass(before.mask))
    square = np.s_[y - 56 : y + 56, x - 56 : x + 56]
    image[square] = np.random.default_rng(0).integers(0, 256, (112, 112))
    after = predict(image, dpi=500)
    for name in UNCERTAINTIES:
        assert getattr(after, name)[square].mean() > 1.5 * getattr(before, name)[square].mean()
    assert after.doubt > before.doubt
    assert after.enhanced[y - 8 : y + 8, x - 8 : x + 8].min() > 200


def test_ridges_cross_a_scar(finger):
    scarred = finger.image.copy()
    scarred[:, 100:106] = 255
    assert np.mean(((enhance(scarred, dpi=500) < 128) == finger.ridges)[60:240, 100:106]) > 0.9


def test_low_contrast_print_under_uneven_illumination_is_enhanced(finger):
    faint = (150 + np.linspace(0, 60, 236) + finger.image * (15 / 235)).astype(np.uint8)
    assert compute_ridge_accuracy(enhance(faint, dpi=500), finger) > 0.9


@pytest.mark.parametrize("dpi", [None, 500])
def test_blank_and_noise_images_have_no_foreground(dpi):
    white = np.random.default_rng(0).normal(size=(256, 256))
    ridge_scale = ndimage.gaussian_filter(white, 1.5) - ndimage.gaussian_filter(white, 3)
    noises = [np.clip(128 + 40 * field / field.std(), 0, 255) for field in (white, ridge_scale)]
    images = np.stack([0 * white, 0 * white + 255, 230 + 2 * white, *noises]).astype(np.uint8)
    prediction = predict(images, dpi=dpi, samples=2)
    assert prediction.enhanced.min() == 255 and not prediction.mask.any() and prediction.doubt == [1.0] * 5


@pytest.mark.parametrize("model", ["ridgenet", "minutianet"])
def test_finger_shaped_dirt_is_background(model):
    y, x = np.indices((400, 320))
    tip = np.hypot((y - 200) / 140, (x - 160) / 112) < 1
    grains = [generate_noise(tip.shape, grain, seed) for seed, grain in enumerate([1.2, 1.6, 2, 2.4])]
    blots = np.where(tip, [*grains, *(np.where(field < 110, 80, 230) for field in grains)], 230).astype(np.uint8)
    prediction = predict(blots, dpi=500, samples=2, model=model)
    assert prediction.enhanced.min() == 255 and not prediction.mask.any()


def test_text_is_background():
    page = Image.new("L", (320, 256), 240)
    for top in range(0, 256, 16):
        ImageDraw.Draw(page).text((-top, top), 4 * "minimum illumination, 1110 mm; ", 20, font_size=14)
    assert enhance(np.asarray(page), dpi=500).min() == 255


def test_data_uncertainty_is_smooth_and_zero_in_the_background(image, finger):
    prediction = predict(image, dpi=500)
    variance = prediction.data_uncertainty
    interior = ndimage.binary_erosion(finger.mask, iterations=20)
    assert (variance - ndimage.gaussian_filter(variance, 3))[interior].std() < 0.25 * variance[interior].std()
    assert variance[interior].min() > 0 and not variance[~ndimage.maximum_filter(prediction.mask, 49)].any()


@pytest.mark.parametrize("model", ["ridgenet", "minutianet"])
@pytest.mark.parametrize(
    "name, background",
    [("fvc2000/DB3_B/110_4.tif", np.s_[:100, :100]), ("fvc2002/DB2_B/103_5.tif", np.s_[400:])],
    ids=["rim", "residue"],
)
def test_border_components_are_background(data, name, background, model, request):
    if request.node.callspec.id == "rim-minutianet":
        request.applymarker(KNOWN_FAILURE)
    prediction = predict(fpfilters.imread(data / name), samples=2, model=model)
    assert prediction.enhanced[background].min() == 255 and not prediction.mask[background].any()
    assert prediction.mask.mean() > 0.25


@pytest.mark.parametrize("scale", [0.6, 2])
def test_resolution_is_estimated_and_output_keeps_the_input_size(finger, scale):
    size = round(236 * scale), round(300 * scale)
    prediction = predict(np.asarray(Image.fromarray(finger.image).resize(size)), samples=2)
    assert compute_ridge_accuracy(np.asarray(Image.fromarray(prediction.enhanced).resize((236, 300))), finger) > 0.9
    for name in UNCERTAINTIES:
        variance = getattr(prediction, name)
        assert (variance.shape, variance.dtype) == (size[::-1], np.float32) and variance.min() >= 0


def test_light_ridges_mask_and_output_dpi_options(image):
    expected, mask = enhance(image, dpi=500), np.zeros(image.shape, bool)
    mask[:150] = True
    assert np.array_equal(enhance(255 - image, dpi=500, light_ridges=True), expected)
    assert np.array_equal(enhance(image, dpi=500, mask=mask), np.where(mask, expected, 255))
    assert enhance(image, dpi=500, mask=mask, output_dpi=1000).shape == (600, 472)
    assert np.array_equal(predict(image, dpi=500, samples=2).enhanced, expected)


def test_input_types_agree(image):
    expected = enhance(image, dpi=500)
    tensor = (torch.tensor(image) / 255).requires_grad_()[None, None]
    with torch.autocast("cpu"):
        results = enhance([tensor, image.astype(">u2") * 257, np.dstack([image] * 3), image[:99, ::-1]], dpi=500)
    assert (results[0].dtype, results[0].shape) == (torch.uint8, tensor.shape)
    assert max(compute_absolute_difference(result, expected).max() for result in results[:3]) <= 1
    assert results[3].shape == (99, 236)
    assert predict(np.zeros((0, 9, 9), np.uint8)).mask.shape == (0, 9, 9)


def test_print_is_the_same_alone_in_a_batch_and_on_eight_threads(image):
    prints = np.stack([image[n : n + 128, 50:178] for n in range(0, 160, 10)])
    batched = predict(prints, dpi=500, samples=2)
    with ThreadPoolExecutor(8) as pool:
        separate = list(pool.map(lambda crop: predict(crop, dpi=500, samples=2), prints))
    assert compute_absolute_difference([result.enhanced for result in separate], batched.enhanced).max() <= 1
    np.testing.assert_allclose([result.model_uncertainty for result in separate], batched.model_uncertainty, atol=1e-3)


@pytest.mark.parametrize("size", [(391, 595), (5, 595)])
@pytest.mark.parametrize("tile, tolerance", [(288, 1e-4), (128, 1e-3)], ids=["few tiles", "half precision"])
@pytest.mark.parametrize("model", ["minutianet", "ridgenet"])
def test_tiled_result_matches_untiled_result(image, size, tile, tolerance, model, monkeypatch):
    page = np.tile(image, (3, 3))[: size[0], : size[1]]
    untiled = predict(page, dpi=500, samples=2, model=model)
    for name in ("HOST_TILE_SIZE", "_LOW_MEMORY_ENCODER_TILE_SIZE", "_LOW_MEMORY_HEAD_TILE_SIZE"):
        monkeypatch.setattr(stages, name, tile)
    tiled = predict(page, dpi=500, samples=2, model=model)
    assert compute_absolute_difference(tiled.enhanced, untiled.enhanced).max() <= 1
    for name in UNCERTAINTIES:
        np.testing.assert_allclose(getattr(tiled, name), getattr(untiled, name), atol=tolerance)


def test_bounding_box_sampling_matches_full_image_sampling(image, monkeypatch):
    page = np.pad(image, ((160, 0), (37, 200)), constant_values=255)
    variance = predict(page, dpi=500, samples=2, model="ridgenet").model_uncertainty
    monkeypatch.setattr(ridgenet, "_MIN_SAMPLED_PROBABILITY", -1)
    assert variance.max() > 1e-3 and not variance[:80].any()
    np.testing.assert_allclose(
        variance, predict(page, dpi=500, samples=2, model="ridgenet").model_uncertainty, atol=1e-5
    )


def test_skipping_the_background_does_not_change_the_prediction(image, monkeypatch):
    page = np.pad(image, ((160, 0), (37, 200)), constant_values=255)
    actual = predict(page, dpi=500)
    monkeypatch.setattr(minutianet, "_BOX_MARGIN", 1024)
    expected = predict(page, dpi=500)
    assert compute_absolute_difference(actual.enhanced, expected.enhanced).max() <= 1
    assert actual.doubt == pytest.approx(expected.doubt, abs=1e-4)
    for name in UNCERTAINTIES:
        np.testing.assert_allclose(getattr(actual, name), getattr(expected, name), atol=1e-5)


def test_run_network_tiled_matches_a_single_pass(monkeypatch):
    images = torch.from_numpy(np.random.default_rng(0).integers(0, 256, (3, 400, 720), np.uint8))
    monkeypatch.setattr(tiling, "TILE_SIZE", 64)
    blurred = tiling.run_network_tiled(lambda tile: {"mean": torch.nn.functional.avg_pool2d(tile, 9, 4, 4)}, images)
    torch.testing.assert_close(
        blurred["mean"], torch.nn.functional.avg_pool2d(tiling.to_network_input(images), 9, 4, 4)
    )


@given(arrays(st.sampled_from([np.uint8, np.uint16, bool]), array_shapes(min_dims=2, max_dims=2, max_side=40)))
def test_any_small_image_gives_a_result(pixels):
    prediction = predict(pixels, samples=2)
    assert prediction.enhanced.shape == prediction.mask.shape == pixels.shape
    assert np.isfinite(prediction.model_uncertainty).all() and 0 <= prediction.doubt <= 1


@pytest.mark.parametrize("options", [{"samples": 1}, {"seed": None}, {"dpi": -1}, {"model": 3}, {"device": "tpu"}])
def test_invalid_option_is_named(image, options):
    with pytest.raises((ValueError, TypeError), match=next(iter(options))):
        predict(image, **options)


def test_dlpack_shares_the_pointer():
    array = np.zeros((2, 8, 8), np.uint8)
    assert to_torch(array).data_ptr() == from_torch(to_torch(array)).ctypes.data == array.ctypes.data


@pytest.mark.gpu
@pytest.mark.skipif(not torch.cuda.is_available(), reason="torch has no GPU")
def test_cupy_shares_the_pointer_and_agrees_with_the_cpu(image):
    cupy = pytest.importorskip("cupy")
    with cupy.cuda.Stream(non_blocking=True), torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
        array = cupy.asarray(image)
        assert to_torch(array).data_ptr() == from_torch(to_torch(array)).data.ptr == array.data.ptr
        result = enhance(array, dpi=500).get()
    assert np.mean(compute_absolute_difference(result, enhance(image, dpi=500)) <= 1) > 0.999
    assert enhance(torch.tensor(image).cuda(), dpi=500).is_cuda


def test_command_line_saves_the_uncertainty(tmp_path, image):
    Image.fromarray(image).save(tmp_path / "a.png")
    with pytest.raises(SystemExit) as exit_info:
        options = ["--method=network", "--uncertainty", "--dpi=500", "--jobs=1"]
        main(["enhance", str(tmp_path / "a.png"), "-o", str(tmp_path / "out"), *options])
    assert exit_info.value.code == 0
    expected = fpfilters_nn.predict(image, dpi=500)
    assert np.array_equal(fpfilters.imread(tmp_path / "out" / "a.png"), expected.enhanced)
    with Image.open(tmp_path / "out" / "a.data-uncertainty.tiff") as saved:
        np.testing.assert_allclose(saved, expected.data_uncertainty, atol=1e-5)


def test_without_torch_the_error_says_what_to_install():
    script = "import sys; sys.modules['torch'] = None; import fpfilters_nn.cli; fpfilters_nn.enhance"
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert re.fullmatch("ImportError: Cannot import torch .*with its torch extra.", result.stderr.splitlines()[-1])


@pytest.mark.parametrize("model", ["minutianet", "ridgenet"])
@pytest.mark.parametrize(("first_period", "last_period"), [(3, 7), (8, 20), (12, 25)])
def test_period_that_varies_across_the_image(first_period, last_period, model, request):
    if (model, last_period) == ("minutianet", 20):
        request.applymarker(KNOWN_FAILURE)
    image, signal = generate_varying_period(first_period, last_period)
    assert compute_correlation(enhance(image, model=model), signal) > 0.8


def test_polarity_is_detected():
    image = generate_print().image
    assert np.array_equal(enhance(255 - image), enhance(image, light_ridges=False))
