"""Images of more than 8 bits. The files are written byte by byte, since Pillow cannot write most of them."""

import struct
import zlib

import keras
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

import resnet_keras as rk
from resnet_keras.utils.images import decode
from resnet_keras_cli import run
from tests.helpers import TINY_BASIC, tiny

GRAY = np.arange(240, dtype=np.uint8).reshape(12, 20)
COLOUR = np.dstack([GRAY, GRAY[::-1], GRAY // 2])


def on_range(image, black, white, dtype=np.uint16):
    values = black + image / 255 * (white - black)
    return (values if dtype == np.float32 else np.rint(values)).astype(dtype)


def png(path, values):
    def chunk(kind, data):
        return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))

    header = struct.pack(">IIBBBBB", values.shape[1], len(values), 16, 2 * (values.ndim == 3), 0, 0, 0)
    rows = b"".join(b"\0" + row.astype(">u2").tobytes() for row in values)
    chunks = chunk(b"IHDR", header) + chunk(b"IDAT", zlib.compress(rows)) + chunk(b"IEND", b"")
    path.write_bytes(b"\x89PNG\r\n\x1a\n" + chunks)
    return path


def tiff(path, values, bits=None, maximum=None, compressed=False, inverted=False):
    data, samples = values.tobytes(), 3 if values.ndim == 3 else 1
    if bits == 12:
        data = np.packbits((values.reshape(-1, 1) >> np.arange(11, -1, -1)) & 1).tobytes()
    data = zlib.compress(data) if compressed else data
    tags = {256: values.shape[1], 257: len(values), 258: bits or 8 * values.itemsize, 259: 8 if compressed else 1}
    tags |= {262: 0 if inverted else 1 + (samples == 3), 273: 8, 277: samples, 278: len(values), 279: len(data)}
    tags |= ({281: maximum} if maximum else {}) | {339: 1 + "uif".index(values.dtype.kind)}
    data += b"\0" * (len(data) % 2)
    entries = b"".join(struct.pack("<HHIHxx", tag, 3, 1, value) for tag, value in tags.items())
    path.write_bytes(
        b"II*\0" + struct.pack("<I", 8 + len(data)) + data + struct.pack("<H", len(tags)) + entries + bytes(4)
    )
    return path


def pgm(path, values, maximum):
    path.write_bytes(f"P5 {values.shape[1]} {len(values)} {maximum}\n".encode() + values.astype(">u2").tobytes())
    return path


def assert_shows(source, expected, value_range=None):
    assert np.array_equal(decode(source, value_range=value_range), Image.fromarray(expected).convert("RGB"))


@pytest.mark.parametrize(
    "write",
    [
        lambda path: tiff(path, on_range(GRAY, 0, 4095), bits=12),
        lambda path: tiff(path, on_range(GRAY, 0, 1023), maximum=1023),
        lambda path: tiff(path, on_range(255 - GRAY, 0, 65535), inverted=True),
        lambda path: pgm(path, on_range(GRAY, 0, 4095), 4095),
        lambda path: pgm(path, on_range(GRAY, 0, 65535), 65535),
        lambda path: png(path, on_range(GRAY, 0, 65535) + 9),
        lambda path: tiff(path, GRAY.astype(np.float32)),
    ],
)
def test_a_file_that_shows_its_depth_needs_no_range(write, tmp_path):
    assert_shows(write(tmp_path / "image"), GRAY)


@pytest.mark.parametrize(
    ("write", "image", "value_range", "dtype"),
    [
        (png, GRAY, (0, 4095), np.uint16),
        (png, COLOUR, (0, 1023), np.uint16),
        (tiff, COLOUR, (0, 4095), np.uint16),
        (lambda path, values: tiff(path, values, compressed=True), COLOUR, (0, 4095), np.uint16),
        (lambda path, values: tiff(path, values, maximum=3838), GRAY, (0, 4095), np.uint16),
        (lambda path, values: pgm(path, values, 65535), GRAY, (0, 16383), np.uint16),
        (tiff, GRAY, (-1024, 3071), np.int16),
        (tiff, GRAY, (-128, 127), np.int8),
        (tiff, GRAY, (0, 100_000), np.int32),
        (tiff, GRAY, (0, 1), np.float32),
        (lambda path, values: values, COLOUR, (0, 255), np.uint16),
    ],
)
def test_any_other_is_refused_until_its_range_is_stated(write, image, value_range, dtype, tmp_path):
    source = write(tmp_path / "image", on_range(image, *value_range, dtype))
    with pytest.raises(rk.ImageError, match=r"records .*value_range"):
        decode(source)
    assert_shows(source, image, value_range)


@given(st.integers(0, 65535), st.integers(0, 65535), st.sampled_from([None, (0, 4095), (100, 9000)]))
def test_a_values_shade_never_depends_on_the_rest_of_the_image(value, other, value_range):
    values = np.array([[value] + [other] * 9], np.uint16)
    try:
        shade = decode(values, value_range=value_range).getpixel((0, 0))[0]
    except rk.ImageError:
        assert max(value, other) > 4095 if value_range else not 16383 < other < 65535
    else:
        assert abs(shade - np.interp(value, value_range or (0, 65535), (0, 255))) <= 0.501


def test_a_hot_pixel_does_not_make_12_bits_pass_for_16():
    values = np.tile(on_range(GRAY, 0, 4095), (3, 3))
    values[0, 0] = 40000
    with pytest.raises(rk.ImageError, match="8 to 14 bits"):
        decode(values)


@pytest.mark.parametrize("value_range", [(5, 5), (0,), 4095, (0, np.inf)])
def test_an_impossible_range_is_named(value_range):
    with pytest.raises(ValueError, match="values of black and white"):
        rk.classify(tiny(), GRAY, value_range=value_range)


def test_the_command_takes_a_range(tmp_path, capsys):
    rk.save_weights(tiny(), tmp_path / "w.h5")
    Image.fromarray(GRAY).save(tmp_path / "plain.png")
    images = [str(tmp_path / "plain.png"), str(tiff(tmp_path / "ct.tif", on_range(GRAY, -1024, 3071, np.int16)))]
    for image in images:  # On some processors, the last digit depends on an image's place in its batch.
        assert run(["embed", image, "--weights", str(tmp_path / "w.h5"), "--value-range", "-1024", "3071"]) == 0
    plain, deep = (line.partition("\t")[2] for line in capsys.readouterr().out.splitlines())
    assert plain == deep


def test_a_trained_classifier_keeps_its_range(tmp_path):
    rk.save_weights(tiny(), tmp_path / "start.h5")
    for name, image in (("dark", GRAY // 4), ("light", GRAY)):
        (tmp_path / "data" / name).mkdir(parents=True)
        path = png(tmp_path / "data" / name / "0.png", on_range(image, 0, 4095))
    options = {"weights": tmp_path / "start.h5", "size": 32, "trainable": False}
    with pytest.raises(rk.ImageError, match=r"dark.0\.png.*value_range"):
        rk.finetune(tmp_path / "data", tmp_path / "run", **options)
    model = rk.finetune(tmp_path / "data", tmp_path / "run", **options, value_range=(0, 4095))
    rk.save_weights(model, tmp_path / "w.h5")
    for again in (keras.saving.load_model(tmp_path / "run" / "classifier.keras"), rk.resnet(weights=tmp_path / "w.h5")):
        deep, plain = rk.classify(again, [path, GRAY])
        assert deep == plain


def test_a_detector_keeps_its_range(tmp_path):
    path = png(tmp_path / "0.png", on_range(GRAY, 0, 4095))
    (tmp_path / "boxes.csv").write_text("0.png,2,2,10,10,spot")
    data, options = rk.detection.read_annotations(tmp_path / "boxes.csv"), {"size": 32, "epochs": 1, "weights": None}
    with pytest.raises(rk.ImageError, match=r"0\.png.*value_range"):
        rk.detection.train(data, tmp_path / "run", depth=TINY_BASIC, **options)
    rk.detection.train(data, tmp_path / "run", depth=TINY_BASIC, **options, value_range=(0, 4095), trainable=False)
    deep, plain = rk.detection.load(tmp_path / "run").detect([path, GRAY], 0)
    assert list(deep) == list(plain)
    assert deep.draw() == plain.draw()
