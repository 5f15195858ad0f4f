"""Input handling: dtypes, memory layouts, batches and invalid arguments."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays
from PIL import Image

import fpfilters
from fpfilters.limits import MAX_PIXELS
from tests.fixtures import call_on_device, generate_degraded_image, generate_noise, generate_print, generate_sinusoid

IMAGE = generate_degraded_image("dirty", 3, (150, 131))
IMAGE_FUNCTIONS = [
    fpfilters.enhance,
    fpfilters.qap,
    fpfilters.segment,
    fpfilters.ridge_orientation,
    fpfilters.ridge_period,
]
REPRESENTATIONS = {
    "unit floats": lambda a: a / 255,
    "half floats": lambda a: (a / 255).astype(np.float16),
    "byte floats": lambda a: a.astype(np.float32),
    "wide integers": lambda a: a.astype(np.int64),
    "12 bits shifted": lambda a: a.astype(np.uint16) << 4,
    "12 bits stretched": lambda a: np.round(a * (4095 / 255)).astype(np.int32),
    "16 bits shifted": lambda a: a.astype(np.uint16) << 8,
    "16 bits stretched": lambda a: a.astype(np.uint16) * 257,
    "16 bits in floats": lambda a: a * 257.0,
    "big-endian": lambda a: a.astype(">u2"),
    "column order": np.asfortranarray,
    "reversed strides": lambda a: a[::-1, ::-1].copy()[::-1, ::-1],
    "non-contiguous": lambda a: np.repeat(a, 3, axis=1)[:, ::3],
    "read-only": lambda a: np.frombuffer(a.tobytes(), np.uint8).reshape(a.shape),
    "one channel": lambda a: a[..., None],
    "RGB": lambda a: np.dstack([a] * 3),
    "ridges in alpha": lambda a: np.dstack([0 * a] * 3 + [255 - a]),
    "Pillow": Image.fromarray,
}


@pytest.mark.parametrize("representation", REPRESENTATIONS)
def test_result_is_independent_of_representation_and_input_is_unmodified(representation):
    converted = REPRESENTATIONS[representation](IMAGE)
    before = np.array(converted)
    for function in (fpfilters.enhance, fpfilters.qap):
        np.testing.assert_array_equal(function(converted), function(IMAGE))
    np.testing.assert_array_equal(converted, before)


def test_value_range_is_detected_per_image(xp):
    results = call_on_device(xp, fpfilters.enhance, np.stack([IMAGE / 255, IMAGE * 1.0, IMAGE * 257.0]))
    np.testing.assert_array_equal(results, [call_on_device(xp, fpfilters.enhance, IMAGE)] * 3)


def test_light_ridges(xp):
    inverted = call_on_device(xp, fpfilters.enhance, 255 - IMAGE, light_ridges=True)
    np.testing.assert_array_equal(inverted, call_on_device(xp, fpfilters.enhance, IMAGE))


@given(
    shape=st.tuples(st.integers(5, 90), st.integers(5, 90)),
    count=st.integers(1, 20),
    method=st.sampled_from(fpfilters.METHODS),
    qap=st.booleans(),
)
def test_result_is_independent_of_batch(shape, count, method, qap):
    stack = np.stack(
        [
            generate_sinusoid(shape, seed, 5 + seed % 4 * 5) // 2 + generate_noise(shape, seed=seed) // 4
            for seed in range(count)
        ]
    )
    individual_results = [fpfilters.enhance(image, method=method, qap=qap) for image in stack]
    np.testing.assert_array_equal(fpfilters.enhance(stack, method=method, qap=qap), individual_results)
    assert fpfilters.assess(stack) == [fpfilters.assess(image) for image in stack]


@pytest.mark.parametrize("function", IMAGE_FUNCTIONS)
def test_list_accepts_mixed_sizes_resolutions_and_stacks(function):
    images = [
        IMAGE,
        generate_print(1, (300, 300), 18.0).image,
        np.zeros((1, 1)),
        IMAGE[::-1],
        np.stack([IMAGE] * 2),
        IMAGE,
    ]
    for result, image in zip(function(images), images, strict=True):
        np.testing.assert_array_equal(result, function(image))
        assert result.shape == image.shape
    assert function([]) == []
    assert function(np.zeros((0, 8, 8))).shape == (0, 8, 8)


def test_tensor_input_returns_tensor():
    torch = pytest.importorskip("torch")
    tensor = torch.from_numpy(np.stack([IMAGE, IMAGE])[:, None] / 255).requires_grad_()
    result = fpfilters.enhance(tensor)
    assert (result.shape, result.dtype) == (tensor.shape, torch.uint8)
    np.testing.assert_array_equal(result[1, 0], fpfilters.enhance(IMAGE))
    np.testing.assert_array_equal(fpfilters.segment(torch.from_numpy(IMAGE).bfloat16()), fpfilters.segment(IMAGE))


@settings(max_examples=200)
@given(
    arrays.arrays(
        arrays.scalar_dtypes() | arrays.floating_dtypes() | arrays.integer_dtypes(),
        arrays.array_shapes(min_dims=0, max_dims=5, min_side=0, max_side=5)
        | arrays.array_shapes(min_dims=2, max_dims=2, max_side=40),
    ),
    st.sampled_from([*IMAGE_FUNCTIONS, fpfilters.assess, fpfilters.quality_features]),
)
@pytest.mark.filterwarnings("error")
def test_arbitrary_array_returns_finite_result_or_raises_named_error(array, function):
    try:
        result = function(array)
    except (ValueError, TypeError) as error:
        assert str(error).startswith("image ") and "\n" not in str(error)
        return
    for element in result if isinstance(result, list) else [result]:
        if isinstance(element, dict):  # An undefined feature is NaN.
            assert not np.isinf(list(element.values())).any()
        else:
            assert np.isfinite(getattr(element, "score", element)).all()


@pytest.mark.parametrize(
    ("image", "options", "error_type", "message"),
    [
        (np.zeros(9), {}, ValueError, r"image has shape \(9,\)"),
        (np.zeros((0, 9)), {}, ValueError, "at least one pixel"),
        (np.zeros((9, 9), complex), {}, TypeError, "dtype complex128"),
        (np.full((9, 9), np.nan), {}, ValueError, "NaN"),
        (IMAGE / 127.5 - 1, {}, ValueError, "start at 0"),
        ("finger.png", {}, TypeError, "imread"),
        (Image.new("P", (9, 9)), {}, TypeError, "mode P"),
        (np.broadcast_to(0.0, (MAX_PIXELS // 1000 + 1, 1000)), {}, ValueError, "limit"),
        (np.broadcast_to(np.uint8(0), (5000, 5000)), {"dpi": 150}, ValueError, "dpi requires resampling"),
        (np.zeros((500, 500)), {"dpi": 150, "output_dpi": 4000}, ValueError, "output_dpi requires resampling"),
        (IMAGE, {"method": "magic"}, ValueError, "method is 'magic'"),
        (IMAGE, {"qap": "no"}, TypeError, "qap is 'no'"),
        (IMAGE, {"dpi": 72}, ValueError, "dpi is 72"),
        (IMAGE, {"dpi": np.nan}, ValueError, "dpi is nan"),
        (IMAGE, {"dpi": "500"}, TypeError, "dpi is '500'"),
        (IMAGE, {"mask": np.ones((3, 3), bool)}, ValueError, "mask has shape"),
        ([IMAGE], {"mask": []}, ValueError, "mask has 0 entries"),
        (IMAGE, {"model": "model.json"}, TypeError, "QualityModel.load"),
        (IMAGE, {"device": "tpu"}, ValueError, "device is 'tpu'"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_error_names_invalid_argument(image, options, error_type, message):
    with pytest.raises(error_type, match=message):
        fpfilters.enhance(image, **options)
