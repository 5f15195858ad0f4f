import sys

import numpy as np
import pytest
from PIL import Image

from fpfilters import evaluation
from fpfilters.evaluation import Matcher, evaluate
from fpfilters.io import imread
from fpfilters.synthetic import make_print

GRAY_LEVELS = [10, 12, 19, 20, 23, 21, 40, 41, 42]
CONSTANT_IMAGES = [np.full((4, 4), level, np.uint8) for level in GRAY_LEVELS]
FINGERS = list("aaabbbccc")


def compare_gray_levels(first, second):
    return 100 - abs(int(first[0, 0]) - int(second[0, 0]))


@pytest.fixture(scope="module")
def prints():
    return [make_print((300, 260), seed=seed, impression=index).image for seed in range(3) for index in range(2)]


def test_function_matcher_gives_known_scores_and_ranks():
    result = evaluate(CONSTANT_IMAGES, FINGERS, matcher=compare_gray_levels, identify=True)
    assert result.genuine.tolist() == [98, 91, 93, 97, 99, 98, 99, 98, 99]
    assert len(result.impostor) == 27
    assert result.ranks.tolist() == [1, 2, 1, 1, 1, 1]
    assert result.cmc.tolist() == pytest.approx([500 / 6, 100, 100])


def test_fvc_protocol_has_published_pair_counts():
    result = evaluate(
        CONSTANT_IMAGES[:1] * 800, np.repeat(np.arange(100), 8), matcher=compare_gray_levels, protocol="fvc", dpi=500
    )
    assert (len(result.genuine), len(result.impostor)) == (2800, 4950)
    assert not (result.pairs[~result.is_genuine] % 8).any()


def test_max_impostors_and_explicit_pairs():
    sampled = evaluate(CONSTANT_IMAGES, FINGERS, matcher=compare_gray_levels, max_impostors=5)
    assert (len(sampled.genuine), len(sampled.impostor)) == (9, 5)
    assert evaluate(
        CONSTANT_IMAGES, FINGERS, matcher=compare_gray_levels, protocol=[(8, 0), (0, 1)]
    ).scores.tolist() == [68, 98]


def test_in_place_enhancer_does_not_modify_inputs():
    def double_in_place(image):
        image *= 2
        return image

    assert evaluate(CONSTANT_IMAGES, FINGERS, enhancer=double_in_place, matcher=compare_gray_levels).genuine[0] == 96
    assert [image[0, 0] for image in CONSTANT_IMAGES] == GRAY_LEVELS


def test_rejected_print_scores_zero_and_is_counted():
    result = evaluate(
        CONSTANT_IMAGES,
        FINGERS,
        matcher=Matcher(lambda image: None if image[0, 0] == 12 else image, compare_gray_levels),
    )
    assert result.rejected == (1,) and result.genuine[:3].tolist() == [0, 91, 0]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"fingers": "aab"}, "fingers must .* 9 images; got 3"),
        ({"fingers": "abcdefghi"}, "0 genuine"),
        ({"fingers": "a" * 9}, "0 impostor"),
        ({"matcher": "best"}, "matcher must .* got 'best'"),
        ({"matcher": lambda a, b: np.nan}, "matcher must .* got nan"),
        ({"protocol": "some"}, "protocol must .* got 'some'"),
        ({"protocol": [(0, 9)]}, "indices below 9"),
        ({"enhancer": lambda image: image / 255}, "the enhancer's result must .* got float64"),
        ({"dpi": 0}, r"dpi .*\b0\b"),
    ],
)
def test_error_names_invalid_argument(options, message):
    with pytest.raises(ValueError, match=message):
        evaluate(CONSTANT_IMAGES, **{"fingers": FINGERS, "matcher": compare_gray_levels} | options)


def test_own_extractor_matches_without_nbis(prints, monkeypatch):
    monkeypatch.setitem(sys.modules, "nbis", None)
    result = evaluate(prints, list("aabbcc"), matcher="fpfilters-mcc")
    assert result.genuine.min() > 2 * result.impostor.max()


def test_missing_nbis_error_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "nbis", None)
    with pytest.raises(ImportError, match="evaluation extra"):
        evaluate(CONSTANT_IMAGES, FINGERS)


@pytest.mark.parametrize("matcher", evaluation.MATCHERS)
@pytest.mark.parametrize("scale_factor", [1, 2])
def test_clean_prints_match_without_error_at_500_and_1000_dpi(prints, matcher, scale_factor):
    pytest.importorskip("nbis")
    images = [np.array(Image.fromarray(image).resize((260 * scale_factor, 300 * scale_factor))) for image in prints]
    result = evaluate(images, "aabbcc", matcher=matcher)
    assert result.genuine.min() > 2 * result.impostor.max()


@pytest.mark.parametrize("shape", [(1, 1), (8, 8), (23, 300), (32, 32), (200, 200)])
def test_blank_and_tiny_images_do_not_crash_nbis(shape):
    pytest.importorskip("nbis")
    blank = np.full(shape, 255, np.uint8)
    assert evaluation.nfiq2(blank) == 0 and evaluation.extract_minutiae(blank).shape == (0, 3)


@pytest.mark.error_rate
def test_raw_fvc2002_db1_has_its_known_error_rate(data):
    pytest.importorskip("nbis")
    paths = sorted((data / "fvc2002/DB1_B").iterdir())
    result = evaluate([imread(path) for path in paths], [evaluation.finger_and_impression(path)[0] for path in paths])
    assert result.eer == pytest.approx(4.28, abs=0.005)  # From a separate MINDTCT and BOZORTH3 script.


def test_plots_show_results_with_literal_labels(prints):
    pytest.importorskip("nbis")
    pytest.importorskip("matplotlib")
    result = evaluate(prints, "aabbcc", identify=True, nfiq2=True)
    assert result.nfiq2.min() > 20
    for plot in evaluation.plot_det, evaluation.plot_cmc, evaluation.plot_nfiq2:
        figure = plot({r"_$\nonsense$": result})
        figure.draw_without_rendering()
        assert figure.axes[0].get_legend().get_texts()[0].get_text().startswith(r"_$\nonsense$")
    assert evaluation.plot_cmc({"raw": result}).axes[0].lines[0].get_ydata().tolist() == [100, 100, 100]
