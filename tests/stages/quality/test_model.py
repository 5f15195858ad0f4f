"""Fitting, storage and memberships of the quality model."""

import json
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from scipy import ndimage
from skfuzzy import cmeans_predict

import fpfilters
from fpfilters import LABELS, QualityModel
from fpfilters.quality.features import GABOR, QualityFeatures
from fpfilters.quality.model import load_default_model
from fpfilters.synthetic import degrade
from tests.fixtures import generate_print, generate_sinusoid


def generate_pressure_variant(level, seed):
    """Return a binary print whose ridge width increases with `level`, from 0 to 4."""
    coverage = ndimage.gaussian_filter(generate_print(seed, (240, 200)).ridges.astype(float), 1.5)
    return np.where(coverage > (0.74, 0.62, 0.5, 0.38, 0.26)[level], 40, 220).astype(np.uint8)


@pytest.fixture(scope="module")
def prints():
    return [generate_pressure_variant(level, seed) for level in range(5) for seed in range(4)]


EXPECTED_LABELS = [label for label in LABELS for _ in range(4)]
MOISTURE_FEATURES = ("moisture", "mean", "rvau")


@pytest.fixture(scope="module")
def model(prints):
    return QualityModel.fit(prints, dpi=500)


def test_clusters_are_named_from_dry_to_wet(prints):
    fitted = QualityModel.fit(prints, features=MOISTURE_FEATURES, dpi=500)
    assert [assessment.label for assessment in fpfilters.assess(prints, model=fitted, dpi=500)] == EXPECTED_LABELS


def test_labels_set_the_centers(prints):
    labels = [LABELS[index] for index in (3, 0, 4, 1, 2) for _ in range(4)]
    fitted = QualityModel.fit(prints, labels=labels, dpi=500)
    assessments = fpfilters.assess(prints, model=fitted, dpi=500)
    assert [assessment.label for assessment in assessments] == labels
    assert fitted.cross_validated_error == 0
    column = fitted.features.index("moisture")
    center = fitted.means[column] + fitted.scales[column] * fitted.centres[0][column]
    assert center == pytest.approx(np.mean([assessment.features["moisture"] for assessment in assessments[4:8]]))


def test_uninformative_labels_have_a_high_cross_validated_error(prints, model, tmp_path):
    fitted = QualityModel.fit(prints, labels=LABELS * 4, dpi=500)
    assert fitted.cross_validated_error >= 70 and model.cross_validated_error is None
    fitted.save(tmp_path / "model.json")
    assert QualityModel.load(tmp_path / "model.json") == fitted


def test_classes_without_prints_are_interpolated(prints):
    labels = EXPECTED_LABELS[:8] + EXPECTED_LABELS[16:]
    fitted = QualityModel.fit(prints[:8] + prints[16:], labels=labels, features=["moisture", "mean"], dpi=500)
    assert [assessment.label for assessment in fpfilters.assess(prints, model=fitted, dpi=500)] == EXPECTED_LABELS


def test_labels_survive_refitting_to_cropped_prints():
    kinds = ["dry", "wet", "scarred"] * 30
    images = np.array([degrade(generate_print(seed % 4), kind, seed=seed) for seed, kind in enumerate(kinds)])
    before, after = (
        np.array([item.label for item in fpfilters.assess(stack, model=QualityModel.fit(stack, dpi=500), dpi=500)])
        for stack in (images, images[:, 3:, 5:])
    )
    assert set(before) == set(LABELS)
    assert (before != after).mean() <= 1 / 20


@pytest.mark.parametrize("labels", [None, ["dry"] + ["good"] * 19], ids=["unlabeled", "single dry print"])
def test_constant_feature_is_harmless(prints, labels):
    fitted = QualityModel.fit(prints, labels=labels, features=["moisture", "gabor_shen"], dpi=500)
    assert fpfilters.assess(prints[0], model=fitted, dpi=500).label == "dry"


def test_memberships_match_scikit_fuzzy(xp, prints, model):
    assessments = fpfilters.assess([xp.asarray(image) for image in prints], model=model, dpi=500)
    values = np.array([[assessment.features[name] for name in model.features] for assessment in assessments])
    standardized = ((values - model.means) / model.scales).T
    expected = cmeans_predict(standardized, np.array(model.centres), 2, 1e-9, 5, init=np.full((5, 20), 0.2))[0]
    np.testing.assert_allclose(
        [list(assessment.memberships.values()) for assessment in assessments], expected.T, atol=1e-4
    )


def test_model_supports_slow_features(prints):
    fitted = QualityModel.fit(prints, features=["moisture", "gabor"], dpi=500)
    assert "gabor" in fpfilters.assess(prints[0], model=fitted).features


def test_fit_is_deterministic_skips_blank_images_and_preserves_global_rng(prints, model):
    before = np.random.get_state()[1].copy()  # noqa: NPY002
    assert QualityModel.fit([*prints, np.zeros((50, 50))], dpi=500) == model
    np.testing.assert_array_equal(np.random.get_state()[1], before)  # noqa: NPY002


def test_model_affects_enhancement(prints, model):
    reversed_model = QualityModel(model.features, model.means, model.scales, model.centres[::-1])
    image = next(image for image in prints if fpfilters.assess(image, model=model).label == "dry")
    assert (
        fpfilters.enhance(image, qap=True, model=model) != fpfilters.enhance(image, qap=True, model=reversed_model)
    ).any()


def test_qap_is_applied_by_default_only_with_a_model(prints, model):
    plain, preprocessed = (fpfilters.enhance(prints[0], qap=qap, model=model) for qap in (False, True))
    assert (plain != preprocessed).any()
    np.testing.assert_array_equal(fpfilters.enhance(prints[0]), plain)
    np.testing.assert_array_equal(fpfilters.enhance(prints[0], model=model), preprocessed)


def test_fit_rejects_invalid_input(prints):
    for images, options, message in [
        (prints[:4], {}, "holds 4 prints"),
        ([], {}, "holds 0 prints"),
        ([prints[0]] * 12, {}, "1 distinct prints"),
        (prints, {"labels": EXPECTED_LABELS[1:]}, "19 entries"),
        (prints, {"labels": ["damp"] * 20}, "'damp'"),
        (prints, {"labels": ["wet"] * 20}, "two classes"),
        (prints, {"features": ["colour"]}, "features is"),
    ]:
        with pytest.raises(ValueError, match=message):
            QualityModel.fit(images, **options)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_save_load_round_trip(model, tmp_path, encoding):
    path = tmp_path / "model.json"
    model.save(path)
    path.write_text(path.read_text(), encoding, newline="\r\n")
    assert QualityModel.load(path) == model
    assert list(tmp_path.iterdir()) == [path]


VERSION_1 = {
    "format": "fpfilters quality model",
    "version": 1,
    "features": ["moisture"],
    "means": [0.0],
    "scales": [10.0],
    "centres": [[-3.0], [-1.5], [0.0], [1.5], [3.0]],
}


def test_version_1_file_loads(tmp_path):
    (tmp_path / "model.json").write_text(json.dumps(VERSION_1))
    half_black = np.tile(np.repeat(np.uint8([0, 255]), 4), (128, 16))
    assert fpfilters.assess(half_black, model=QualityModel.load(tmp_path / "model.json")).memberships["good"] > 0.98


@pytest.mark.parametrize(("name", "released_value"), [("rps", 2359.3), ("gabor", 0.41905), ("gabor_shen", 23 / 37)])
def test_version_1_model_keeps_the_feature_definitions_of_its_release(tmp_path, name, released_value):
    """`released_value` is what fpfilters 0.6.0 computes for the image."""
    ridges = generate_sinusoid((160, 160), peak_to_peak=100)
    image = np.pad(np.pad(ridges, 40, constant_values=128), 50, constant_values=255)
    path, stored = tmp_path / "model.json", {"features": [name], "means": [released_value]}
    path.write_text(json.dumps(VERSION_1 | stored | {"scales": [0.02 * released_value]}))
    QualityModel.load(path).save(path)
    assessment = fpfilters.assess(image, model=QualityModel.load(path), dpi=500)
    assert assessment.features[name] == pytest.approx(released_value, rel=1e-3)
    assert assessment.label == "good"
    assert fpfilters.assess(image, model=replace(QualityModel.load(path), version=2), dpi=500).label != "good"


def test_version_2_model_samples_the_gabor_responses_densely(tmp_path):
    """The definitions of version 2 are those of `quality_maps`, averaged over the foreground."""
    path, image = tmp_path / "model.json", generate_sinusoid((210, 240), peak_to_peak=100)
    path.write_text(json.dumps(VERSION_1 | {"version": 2, "features": ["gabor"]}))
    QualityModel.load(path).save(path)
    whole_image = np.ones((1, 27, 30), np.float32)
    field = SimpleNamespace(foreground_probability=whole_image, orientation_field=np.ones((1, 3, 27, 30), np.float32))
    stored, current = (
        QualityFeatures(image[None], field, v).full_table[0, GABOR] for v in (QualityModel.load(path).version, 3)
    )
    assert stored == pytest.approx(fpfilters.quality_maps(image, dpi=500)["gabor"].mean(), rel=1e-5)
    assert current != pytest.approx(stored, rel=1e-4) and current == pytest.approx(stored, rel=0.01)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (json.dumps(VERSION_1)[:-9], "line 1"),
        ("[]", "list"),
        ("[" * 1_000_000, "nested too deeply"),
        (json.dumps(VERSION_1 | {"version": 4}), "version 4"),
        (json.dumps(VERSION_1 | {"cross_validated_error": "low"}), "cross_validated_error"),
        (json.dumps(VERSION_1 | {"format": "other"}), "other"),
        (json.dumps(VERSION_1 | {"scales": [0]}), "positive"),
        (json.dumps(VERSION_1 | {"means": [float("nan")]}), "finite"),
        (json.dumps(VERSION_1 | {"centres": [[1.0]]}), "5 centres"),
        (json.dumps(VERSION_1 | {"features": ["damp"]}), "damp"),
        (json.dumps({"format": VERSION_1["format"], "version": 1}), "no 'means'"),
    ],
    ids=range(11),
)
def test_load_error_names_file_and_cause(tmp_path, text, cause):
    (tmp_path / "model.json").write_text(text)
    with pytest.raises(ValueError, match=rf"model\.json is not a usable.*{cause}"):
        QualityModel.load(tmp_path / "model.json")


def test_default_model_is_invariant_to_brightness_and_gain(prints):
    assert np.all(np.diff([center[0] for center in load_default_model().centres]) > 0)
    for image in prints[::4]:
        assert fpfilters.assess(image // 3 + 150).label == fpfilters.assess(image).label
