"""JPEG files to labels, compilation included."""

import tempfile
import time

import keras
import tensorflow as tf

import resnet_keras as rk
from benchmarks import photos
from benchmarks.networks import PRECISIONS


def with_keras(paths, model):
    """The quick way to do it by hand: tf.data into predict."""

    def read(path):
        image = tf.image.resize(tf.io.decode_jpeg(tf.io.read_file(path), 3), (256, 256))[16:240, 16:240]
        return keras.applications.resnet.preprocess_input(image)

    files = tf.data.Dataset.from_tensor_slices(list(map(str, paths)))
    model.predict(files.map(read, tf.data.AUTOTUNE).batch(16).prefetch(2), verbose=0).argmax(axis=1)


def per_second(label, paths, model, *arguments):
    start = time.perf_counter()
    label(paths, model, *arguments)
    return f"{len(paths) / (time.perf_counter() - start):.0f}"


def with_classify(paths, model, precision):
    rk.classify(model, paths, precision=precision)


def main(options):
    with tempfile.TemporaryDirectory() as folder:
        paths = photos.to_classify(folder, options.photos)
        jobs = [photos.repeated(paths, count) for count in (200, 2000)]
        print("\nJPEG files to labels, per second\n\n| | 200 files | 2,000 files |\n|---|---|---|")
        rates = (per_second(with_keras, paths, keras.applications.ResNet50(weights=None)) for paths in jobs)
        print(f"| keras.applications with tf.data | {' | '.join(rates)} |", flush=True)
        for precision in (*PRECISIONS, "int8"):
            rates = (per_second(with_classify, p, rk.ResNet50(None, "keras-applications"), precision) for p in jobs)
            print(f"| **classify, {precision}** | {' | '.join(rates)} |", flush=True)
