import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from PIL import Image

from fpfilters.io import imread, imwrite
from fpfilters.synthetic import make_print
from tests.io.builders import RIDGES, encode_payload, read_pages

codec = pytest.importorskip("_wsq")


def test_decoding_matches_nist_references(data):
    paths = sorted((data / "formats/wsq").rglob("*.wsq"))
    assert len(paths) == 6
    for path in paths:
        reference = np.asarray(Image.open(path.with_suffix(".decoded.png")).convert("L"), int)
        difference = np.abs(imread(path) - reference)
        assert difference.max() <= 1 and difference.mean() < 0.001, path


def test_decoding_from_eight_threads(tmp_path):
    paths = [tmp_path / f"{index}.wsq" for index in range(4)]
    for index, path in enumerate(paths):
        imwrite(path, RIDGES[index:])
    with ThreadPoolExecutor(8) as pool:
        assert all(map(np.array_equal, pool.map(imread, 8 * paths), 8 * [imread(path) for path in paths]))


@pytest.mark.parametrize(("field", "expected"), [(b"PPI 600", 600), (b"PPI -1 ", None), (b"XYZ 500", None)])
def test_resolution_is_read_from_nistcom(tmp_path, field, expected):
    (tmp_path / "a.wsq").write_bytes(encode_payload(RIDGES, "WSQ").replace(b"PPI 500", field))
    assert read_pages(tmp_path / "a.wsq")[0].tagged_dpi == expected


@pytest.mark.parametrize(("dpi", "stored_ppi"), [(1000, 1000), (None, -1)])
def test_nbis_reads_the_written_size_and_resolution(tmp_path, dpi, stored_ppi):
    image = make_print((300, 240), seed=1).image
    imwrite(tmp_path / "a.wsq", image, dpi=dpi)
    data, *header = codec.decompress((tmp_path / "a.wsq").read_bytes())
    assert header == [240, 300, stored_ppi]
    assert np.corrcoef(np.frombuffer(data, np.uint8), image.ravel())[0, 1] > 0.98
    assert (tmp_path / "a.wsq").stat().st_size < image.size / 8


@pytest.mark.parametrize("shape", [(64, 64), (64, 301), (300, 65)])
def test_white_image_stays_white(tmp_path, shape):
    imwrite(tmp_path / "a.wsq", np.full(shape, 255, np.uint8))
    assert imread(tmp_path / "a.wsq").min() == 255


def test_missing_codec_is_named(tmp_path, monkeypatch):
    imwrite(tmp_path / "a.wsq", RIDGES)
    monkeypatch.setitem(sys.modules, "_wsq", None)
    with pytest.raises(ValueError, match=r"a\.wsq cannot be decoded.*pip install wsq"):
        imread(tmp_path / "a.wsq")
