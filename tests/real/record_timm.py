"""Write timm.npz: timm's own outputs for the bundled photo. It needs timm, and uses none of our code."""

from pathlib import Path

import huggingface_hub
import numpy as np
import safetensors.torch
import timm
import torch
from PIL import Image

HERE = Path(__file__).parent
PRESETS = ("resnet50.a1_in1k", "resnet50.tv_in1k", "resnet34.a1_in1k", "resnet18.a1_in1k", "resnet50.detr_coco")


def create(preset):
    if preset != "resnet50.detr_coco":
        return timm.create_model(preset, pretrained=True)
    # DETR's backbone is timm's network without a top, and takes the pixels that torchvision's weights take.
    model, prefix = timm.create_model("resnet50.tv_in1k", num_classes=0), "model.backbone.conv_encoder.model."
    tensors = safetensors.torch.load_file(
        huggingface_hub.hf_hub_download("facebook/detr-resnet-50", "model.safetensors")
    )
    model.load_state_dict({name.removeprefix(prefix): one for name, one in tensors.items() if name.startswith(prefix)})
    return model


photo = Image.open(HERE.parent.parent / "resnet_keras" / "data" / "cat.jpg").convert("RGB")
patch = np.array(photo.resize((99, 65)))[None]  # Odd sides show mistakes in padding.
arrays = {"patch": patch}
for preset in PRESETS:
    model = create(preset).eval()
    config = timm.data.resolve_model_data_config(model)
    normalised = (patch / 255 - config["mean"]) / config["std"]
    with torch.no_grad():
        if model.num_classes:
            arrays[f"{preset}/logits"] = model(timm.data.create_transform(**config)(photo)[None]).numpy()
        x = torch.from_numpy(normalised).float().permute(0, 3, 1, 2)
        x = model.maxpool(model.act1(model.bn1(model.conv1(x))))
        for number, stage in enumerate((model.layer1, model.layer2, model.layer3, model.layer4), start=2):
            x = stage(x)
            arrays[f"{preset}/C{number}"] = x[:, :16].permute(0, 2, 3, 1).numpy()
np.savez_compressed(HERE / "timm.npz", **arrays)
