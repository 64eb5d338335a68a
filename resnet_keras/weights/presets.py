"""Published weights, each with its source, hash and preprocessing."""

from dataclasses import dataclass, replace

from resnet_keras.utils.errors import WeightsError
from resnet_keras.utils.pixels import PIXELS, Pixels

CLASSIC_FILE = "resnet{depth}_weights_tf_dim_ordering_tf_kernels{suffix}.h5"


@dataclass(frozen=True)
class Preset:
    variant: str
    depth: int
    pixels: Pixels
    digest: str | None  # SHA-256 or MD5. None: the SHA-256 that the hub announces
    url: str | None = None  # None: a repository on the Hugging Face hub
    revision: str = "main"
    repository: str | None = None  # None: timm/<name>


def _timm_a1(depth: int, digest: str | None = None, revision: str = "main") -> Preset:
    pixels = replace(PIXELS["torch"], crop=0.95, interpolation="bicubic")
    return Preset("torchvision", depth, pixels, digest, revision=revision)


def _keras(variant: str, depth: int, digest: str, folder: str) -> Preset:
    size, pixels = (f"{depth}v2", "-1..1") if variant == "keras-v2" else (depth, "caffe")
    return Preset(variant, depth, PIXELS[pixels], digest, folder + CLASSIC_FILE.format(depth=size, suffix=""))


_CLASSIC = "https://github.com/fchollet/deep-learning-models/releases/download/v0.2/"
_APPLICATIONS = "https://storage.googleapis.com/tensorflow/keras-applications/resnet/"

# The first row for a variant and depth is what "imagenet" means.
PRESETS = {
    "resnet18.a1_in1k": _timm_a1(
        18,
        "80c49dee3da4822c009c5a7fe591e9223c5a2cfcf95a4067ca4dfb5a7b89c612",
        "491b427b45c94c7fb0e78b5474cc919aff584bbf",
    ),
    "resnet34.a1_in1k": _timm_a1(
        34,
        "829a220f9529d2b1ffdc8719d3273463001e0daf411eaf1916865d9db62c0ed2",
        "0e8757122c4c09b15fb9300c0fd09b3fe89e28bf",
    ),
    "resnet50.a1_in1k": _timm_a1(
        50,
        "773525d5821de224f8f30c33377b7a795d7863e08522698200d3217d3f2a41bb",
        "767268603ca0cb0bfe326fa87277f19c419566ef",
    ),
    "resnet101.a1_in1k": _timm_a1(101),
    "resnet152.a1_in1k": _timm_a1(152),
    "resnet50.tv_in1k": Preset(
        "torchvision",
        50,
        PIXELS["torch"],
        "5d061a3c593d795bfe682d9b152bafbcf550579873492def3515b46db1189888",
        revision="78f3ecfdb38e06d9b8397f662e7ab8fee96026fa",
    ),
    "resnet50.detr_coco": Preset(
        "torchvision",
        50,
        PIXELS["torch"],
        "830f5e2eeaada8c8c8281779dcc8ab12833972eb8514ed0a35be6c1d4420ad81",
        revision="1d5f47bd3bdd2c4bbfa585418ffe6da5028b4c0b",
        repository="facebook/detr-resnet-50",
    ),
    "resnet50.classic": _keras("keras-frcnn", 50, "a7b3fe01876f51b976af0dea6bc144eb", _CLASSIC),
    "resnet50.keras_in1k": _keras("keras-applications", 50, "2cb95161c43110f7111970584f804107", _APPLICATIONS),
    "resnet101.keras_in1k": _keras("keras-applications", 101, "f1aeb4b969a6efcfb50fad2f0c20cfc5", _APPLICATIONS),
    "resnet152.keras_in1k": _keras("keras-applications", 152, "100835be76be38e30d865e96f2aaae62", _APPLICATIONS),
    "resnet50v2.keras_in1k": _keras("keras-v2", 50, "3ef43a0b657b3be2300d5770ece849e0", _APPLICATIONS),
    "resnet101v2.keras_in1k": _keras("keras-v2", 101, "6343647c601c52e1368623803854d971", _APPLICATIONS),
    "resnet152v2.keras_in1k": _keras("keras-v2", 152, "a49b44d1979771252814e80f8ec446f9", _APPLICATIONS),
}


def best_preset(variant: str, depth: int) -> str:
    """The name of the preset that "imagenet" stands for."""
    for name, preset in PRESETS.items():
        if (preset.variant, preset.depth) == (variant, depth):
            return name
    raise WeightsError(
        f"there are no ImageNet weights for variant {variant!r} at depth {depth}: "
        f"pass weights=None, a path, or one of {', '.join(PRESETS)}"
    )


def usual_pixels(variant: str) -> Pixels:
    """What a variant's ImageNet weights are fed."""
    if variant == "torchvision":
        return PRESETS["resnet50.a1_in1k"].pixels
    # All other variants descend from the original Caffe weights.
    return PIXELS[{"pytorch-frcnn": "torch", "detectron2": "detectron2", "keras-v2": "-1..1"}.get(variant, "caffe")]
