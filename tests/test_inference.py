import keras
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

import resnet_keras as rk
from resnet_keras.utils.resizing import prepare
from resnet_keras.weights.presets import usual_pixels
from tests.helpers import assert_close, by_hand, pixels, randomise, tiny

PIXELS, SHAPE = usual_pixels("torchvision"), (224, 224, 3)


@pytest.fixture(scope="module")
def model():
    return tiny(classes=list("abcde"), classifier_activation="softmax")


@pytest.fixture(scope="module")
def photo():
    return Image.open(rk.SAMPLE_PHOTO).convert("RGB")


def test_photos_as_people_have_them_give_the_clean_pixels(photo, tmp_path):
    gray, palette, exif = photo.convert("L"), photo.convert("P"), Image.Exif()
    exif[274] = 6
    forms = {
        "turned.PNG": (photo.rotate(90, expand=True), photo, {"exif": exif}),
        "gray.png": (gray, gray.convert("RGB"), {}),
        "palette.gif": (palette, palette.convert("RGB"), {}),
        "alpha.png": (photo.convert("RGBA"), photo, {}),
        "clear.png": (Image.new("RGBA", (9, 9)), Image.new("RGB", (9, 9), "white"), {}),
        "cmyk.tiff": (photo.convert("CMYK"), photo, {}),
        "deep.png": (Image.fromarray(np.asarray(gray).astype(np.uint16) * 257), gray.convert("RGB"), {}),
    }
    for name, (image, clean, options) in forms.items():
        image.save(tmp_path / name, **options)
        assert np.array_equal(prepare(tmp_path / name, PIXELS, SHAPE), prepare(clean, PIXELS, SHAPE)), name
    for stray in ("notes.txt", ".DS_Store", "._gray.png"):
        (tmp_path / stray).write_text("not an image")
    assert [path.name for path in rk.list_images(tmp_path)] == sorted(forms)


@given(st.integers(1, 900), st.integers(1, 900))
def test_any_image_size_is_prepared_without_a_border(height, width):
    assert (prepare(np.full((height, width, 3), 77, np.uint8), PIXELS, (32, 48, 3)) == np.full((32, 48, 3), 77)).all()


def test_every_kind_of_input_gives_the_models_scores(model, photo):
    array = np.asarray(photo, np.float32)
    before = array.copy()
    expected = model(prepare(photo, PIXELS, SHAPE)[None])[0].numpy()
    results = rk.classify(model, [rk.SAMPLE_PHOTO, str(rk.SAMPLE_PHOTO), photo, array, array[None].repeat(20, 0)])
    assert len(results) == 24
    for predictions in results:
        assert [label for label, _, _ in predictions] == ["abcde"[index] for index in np.argsort(-expected)]
        assert_close(np.array([score for _, _, score in predictions]), np.sort(expected)[::-1])
    assert np.array_equal(array, before)


def test_logits_are_reported_as_probabilities(model, photo):
    assert rk.classify(tiny(), photo)[0][0].score == pytest.approx(rk.classify(model, photo)[0][0].score, rel=1e-4)


def test_results_follow_the_weights_as_they_change(photo):
    model, images = tiny(), [photo] * 9
    before = rk.classify(model, images)
    randomise(model, seed=1)
    assert rk.classify(model, images) == rk.classify(tiny(seed=1), images) != before


@pytest.mark.parametrize(
    "change",
    [
        lambda model: setattr(model.layers[0].layers[-1], "activation", keras.activations.linear),
        lambda model: setattr(model.layers[0].get_layer("bn_conv1"), "epsilon", 9.0),
        lambda model: setattr(model.layers[0].get_layer("res2a_relu"), "activation", keras.activations.tanh),
        lambda model: model.add(keras.layers.Dense(5, "softmax", kernel_initializer="identity")),
    ],
)
def test_results_follow_the_layers_as_they_change(change, photo):
    used, fresh = (keras.Sequential([keras.Input((32, 32, 3)), tiny(classifier_activation="softmax")]) for _ in "ab")
    rk.classify(used, [photo] * 9)
    change(used)
    change(fresh)
    assert rk.classify(used, [photo] * 9) == rk.classify(fresh, [photo] * 9)


def test_an_unchanged_model_is_compiled_once(photo, monkeypatch):
    model, images = tiny(), [photo] * 9
    before = rk.classify(model, images)
    model.predict_on_batch(pixels())
    monkeypatch.setattr(rk.inference, "Predictor", None)
    assert rk.classify(model, images) == before


def test_a_linear_layer_after_a_softmax_adds_no_second_one(model, photo):
    wrapped = keras.Sequential([keras.Input((None, None, 3)), model, keras.layers.Activation("linear")])
    assert rk.classify(wrapped, photo)[0][0].score == pytest.approx(rk.classify(model, photo)[0][0].score, rel=1e-4)


def test_embed_gives_the_pooled_features_of_any_form_of_model(model, photo):
    expected = tiny(pooling="avg")(prepare(photo, PIXELS, SHAPE)[None])
    layers = [keras.Input((None, None, 3)), tiny(pooling="avg"), keras.layers.Dense(2)]
    for form in (model, tiny(include_top=False), tiny(outputs=("C3", "C5")), keras.Sequential(layers)):
        assert_close(rk.embed(form, photo), expected)
    assert rk.embed(model, []).shape == (0, 128)


def test_an_unreadable_image_is_named_and_the_rest_are_finished(model, tmp_path):
    (tmp_path / "cut.jpg").write_bytes(rk.SAMPLE_PHOTO.read_bytes()[:3000])
    with pytest.raises(rk.ImageError, match=r"cut\.jpg.*truncated.*gone\.jpg") as raised:
        rk.classify(model, [tmp_path / "cut.jpg", rk.SAMPLE_PHOTO, tmp_path / "gone.jpg"])
    assert [result is None for result in raised.value.results] == [True, False, True]


@pytest.mark.parametrize(
    ("array", "message"),
    [
        (pixels() / 255, r"0\.\.1"),
        (pixels() - 115, "preprocess_input"),
        (pixels() / 127.5 - 1, "preprocess_input"),
        (pixels().transpose(0, 3, 1, 2), "channels first"),
        (pixels() * np.nan, "NaN"),
    ],
)
def test_arrays_that_are_not_pixels_get_a_message(model, array, message):
    with pytest.raises(rk.ImageError, match=message):
        rk.classify(model, array)


def test_models_that_cannot_classify_get_a_message(photo):
    with pytest.raises(ValueError, match=r"preprocessing .* is unknown"):
        rk.classify(by_hand(head=[keras.layers.GlobalAveragePooling2D(), keras.layers.Dense(3)]), photo)
    with pytest.raises(ValueError, match="no top"):
        rk.classify(tiny(pooling="avg"), photo)


def test_plots_show_the_models_own_numbers(model, photo):
    best = rk.classify(model, photo)[0][0]
    assert rk.plots.predictions(model, photo).axes[1].patches[0].get_width() == pytest.approx(best.score, rel=1e-4)
    heat = rk.plots.activation_map(model, photo).axes[1].images[1].get_array()
    # Behind an average and one dense layer, Grad-CAM is each cell's share of the logit.
    features = tiny(include_top=False)(prepare(photo, PIXELS, SHAPE)[None])[0]
    shares = np.maximum(features @ model.layers[-1].kernel[:, best.index, None], 0)[..., 0]
    assert_close(heat, shares / shares.max(), 1e-3)
    assert rk.plots.stage_responses(model, photo).axes[-1].get_title() == "C5: 7x7x128"
