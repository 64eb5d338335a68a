"""python -m benchmarks.detector DATA: our detector beside torchvision's, in float32, on the same images and size."""

import itertools
import sys

import keras

from benchmarks.timing import race, report
from benchmarks.torchvision_detector import TorchvisionDetector
from resnet_keras import detection
from resnet_keras.detection.training import feeding
from resnet_keras.utils import hardware

data = detection.read_annotations(sys.argv[1])
fitted = detection.fit_to(data)
feeding._ZOOM = (1, 1)  # the same size for both

ours = detection.FasterRCNN(**fitted)
ours.compile(keras.optimizers.Adam(1e-5))
batches = iter(ours.batches(data, 2).repeat())

their_training, their_detection = (TorchvisionDetector(data, fitted["size"], batch_size) for batch_size in (2, 1))
their_detection.model = their_training.model  # A few steps teach it to discard most boxes, as a real one does.
examples = itertools.cycle(data)

print(f"{hardware.describe()}; short side {fitted['size']}")
times = race({"torchvision": their_training.train, "**FasterRCNN**": lambda: ours.train_on_batch(*next(batches))}, 7, 1)
report("A training step, batch 2, per image", times, ["torchvision"], 2)
times = race({"torchvision": their_detection.detect, "**FasterRCNN**": lambda: ours.detect(next(examples).path)}, 7, 1)
report("From a file to boxes", times, ["torchvision"])
