"""torchvision's ResNet-50 FPN Faster R-CNN, reading the same files as ours."""

import ctypes
import platform

import torch
from torchvision.io import ImageReadMode, decode_image
from torchvision.models.detection import FasterRCNN
from torchvision.models.detection.backbone_utils import resnet_fpn_backbone


def keep_freed_memory():
    """Otherwise glibc may return each large tensor's pages to the system, which can double PyTorch's CPU time."""
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, most_mapped_blocks = -1, -4  # mallopt's numbers for these settings
        ctypes.CDLL(None).mallopt(trim_threshold, 2**31 - 1)
        ctypes.CDLL(None).mallopt(most_mapped_blocks, 0)


class Examples(torch.utils.data.Dataset):
    def __init__(self, data):
        self.data, self.classes = data, data.classes

    def __len__(self):
        return len(self.data)

    def __getitem__(self, index):
        image = self.data[index]
        labels = torch.tensor([self.classes.index(label) + 1 for label in image.labels])
        truth = {"boxes": torch.from_numpy(image.boxes), "labels": labels}
        return decode_image(str(image.path), ImageReadMode.RGB), truth


class TorchvisionDetector:
    """Each call of `train` or `detect` works on the next batch. `workers` processes read ahead."""

    def __init__(self, data, size, batch_size, precision="float32", workers=0):
        self.device = "cuda" if torch.cuda.is_available() else "cpu"
        self.autocast = torch.autocast(self.device, torch.bfloat16, enabled=precision == "bfloat16")

        torch.manual_seed(0)
        keep_freed_memory()

        # As fasterrcnn_resnet50_fpn builds it on a pretrained backbone: fixed BN, stem and stage 2 frozen.
        backbone = resnet_fpn_backbone(backbone_name="resnet50", weights=None, trainable_layers=3)
        for name, buffer in backbone.named_buffers():
            if name.endswith("bn3.weight"):
                buffer.fill_(0.2)  # This keeps a random network's activations finite.
        self.model = FasterRCNN(backbone, len(data.classes) + 1, min_size=size, max_size=size * 5 // 3).to(self.device)
        self.optimizer = torch.optim.SGD([w for w in self.model.parameters() if w.requires_grad], 1e-5, momentum=0.9)

        endless = torch.utils.data.RandomSampler(data, num_samples=10**9)
        options = {"num_workers": workers, "collate_fn": list, "pin_memory": self.device == "cuda"}
        self.batches = iter(torch.utils.data.DataLoader(Examples(data), batch_size, sampler=endless, **options))

    def _next_batch(self):
        images, truths = zip(*next(self.batches), strict=True)
        truths = [{key: value.to(self.device) for key, value in truth.items()} for truth in truths]
        return [image.to(self.device, non_blocking=True) / 255 for image in images], truths

    def train(self):
        self.optimizer.zero_grad()
        with self.autocast:
            loss = sum(self.model.train()(*self._next_batch()).values())
        loss.backward()
        self.optimizer.step()
        return loss.item()

    @torch.inference_mode()
    def detect(self):
        images, _ = self._next_batch()
        with self.autocast:
            return [found["boxes"].cpu() for found in self.model.eval()(images)]
