"""python -m benchmarks.detector DATA: our detector beside torchvision's, in float32, on the same images and size."""

import itertools
import sys

import keras
import numpy as np
import torch
from PIL import Image
from torchvision.models.detection import FasterRCNN
from torchvision.models.detection.backbone_utils import resnet_fpn_backbone

from benchmarks.timing import race, report
from resnet_keras import detection
from resnet_keras.detection import feeding
from resnet_keras.utils import hardware

data = detection.read_annotations(sys.argv[1])
fitted = detection.fit_to(data)
feeding._ZOOM = (1, 1)  # the same size for both

ours = detection.FasterRCNN(**fitted)
ours.compile(keras.optimizers.Adam(1e-5))
batches = iter(ours.batches(data, 2).repeat())

# As fasterrcnn_resnet50_fpn builds it on a pretrained backbone: fixed BN, stem and stage 2 frozen.
backbone = resnet_fpn_backbone(backbone_name="resnet50", weights=None, trainable_layers=3)
with torch.no_grad():
    for name, buffer in backbone.named_buffers():
        if name.endswith("bn3.weight"):
            buffer.fill_(0.2)  # keeps a random network's activations finite
theirs = FasterRCNN(backbone, len(data.classes) + 1, min_size=fitted["size"], max_size=fitted["size"] * 5 // 3)
optimizer = torch.optim.SGD([weight for weight in theirs.parameters() if weight.requires_grad], 1e-5, momentum=0.9)
examples = itertools.cycle(data)


def tensor(image):
    return torch.from_numpy(np.array(Image.open(image.path).convert("RGB"))).permute(2, 0, 1) / 255


def their_step():
    pair = [next(examples), next(examples)]
    labels = [torch.tensor([data.classes.index(label) + 1 for label in image.labels]) for image in pair]
    targets = [{"boxes": torch.from_numpy(i.boxes), "labels": own} for i, own in zip(pair, labels, strict=True)]
    optimizer.zero_grad()
    sum(theirs.train()([tensor(image) for image in pair], targets).values()).backward()
    optimizer.step()


@torch.inference_mode()
def their_detection():
    theirs.eval()([tensor(next(examples))])


print(f"{hardware.describe()}; short side {fitted['size']}")
times = race({"torchvision": their_step, "**FasterRCNN**": lambda: ours.train_on_batch(*next(batches))}, 7, 1)
report("A training step, batch 2, per image", times, ["torchvision"], 2)
times = race({"torchvision": their_detection, "**FasterRCNN**": lambda: ours.detect(next(examples).path)}, 7, 1)
report("From a file to boxes", times, ["torchvision"])
