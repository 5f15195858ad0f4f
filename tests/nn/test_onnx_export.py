import numpy as np
import pytest

import fpfilters_nn


def test_onnxruntime_agrees_with_enhance_at_any_size(image, tmp_path):
    onnxruntime = pytest.importorskip("onnxruntime")
    fpfilters_nn.export_onnx(tmp_path / "model.onnx")
    assert [path.name for path in tmp_path.iterdir()] == ["model.onnx"]
    session = onnxruntime.InferenceSession(tmp_path / "model.onnx")
    assert session.get_outputs()[0].shape == ["batch", "height", "width"]
    page = np.pad(image, ((150, 3), (0, 500)), constant_values=255)
    for images in (
        page[None],
        np.stack([image[:171, 9:], image[129:, :-9], image[:171, 9:] // 2]),
        image[None, :1, :5],
    ):
        (actual,) = session.run(["enhanced"], {"image": images})
        expected = fpfilters_nn.enhance(images, dpi=500, light_ridges=False)
        assert actual.dtype == np.uint8 and np.abs(actual.astype(int) - expected).max() <= 2


def test_other_architecture_is_rejected(tmp_path):
    with pytest.raises(ValueError, match="model is a ridgenet"):
        fpfilters_nn.export_onnx(tmp_path / "model.onnx", model="ridgenet")
