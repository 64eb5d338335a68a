"""Deciding what `resnet` is to build, from its arguments and from what the weight file tells."""

from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Integral

from resnet_keras.network.layer_names import STEM_CONV, Position, block_counts
from resnet_keras.network.variants import DEPTHS, OUTPUT_STRIDES, VARIANTS
from resnet_keras.utils.errors import WeightsError, one_of
from resnet_keras.utils.pixels import Pixels
from resnet_keras.weights.identify import WeightFile
from resnet_keras.weights.presets import usual_pixels

FEATURE_MAPS = ("C2", "C3", "C4", "C5")


@dataclass(frozen=True)
class Request:
    """The arguments of `resnet` that a weight file may complete or contradict. Making one checks them."""

    depth: int | None
    variant: str | None
    include_top: bool | None
    classes: int | Sequence[str] | None
    classifier_activation: str | None
    outputs: str | Sequence[str] | None
    pooling: str | None
    output_stride: int | None
    input_shape: Sequence[int | None] | None
    include_preprocessing: bool

    def __post_init__(self) -> None:
        one_of("depth", self.depth, (*DEPTHS, None))
        one_of("variant", self.variant, (*VARIANTS, None))
        one_of("pooling", self.pooling, ("avg", "max", None))
        one_of("output_stride", self.output_stride, (*OUTPUT_STRIDES, None))
        for name in self.feature_maps or [""]:  # An empty list is refused too.
            one_of("outputs", name, FEATURE_MAPS)
        if self.asks_for_top and self.asks_for_no_top:
            raise ValueError(
                "include_top=True and classes ask for a top, which outputs, pooling and include_top=False omit"
            )

    @property
    def feature_maps(self) -> list[str]:
        """The names of the stages' outputs that the model ends in, or that its top reads."""
        if self.outputs is None:
            return ["C5"]
        return [self.outputs] if isinstance(self.outputs, str) else list(self.outputs)

    @property
    def asks_for_top(self) -> bool:
        return bool(self.include_top) or self.classes is not None

    @property
    def asks_for_no_top(self) -> bool:
        return bool(self.outputs or self.pooling) or self.include_top is False


@dataclass(frozen=True)
class TopPlan:
    classes: int
    activation: str | None
    labels: list[str] | None  # the caller's; the file's come along with its weights
    is_new: bool  # whether it starts at random, although the backbone is loaded


@dataclass(frozen=True)
class Plan:
    """A network with nothing left to decide."""

    depth: int
    variant: str
    output_stride: int
    input_shape: Sequence[int | None]
    pixels: Pixels | None  # what the stem is to be fed
    include_preprocessing: bool
    feature_maps: list[str]
    gives_dict: bool  # whether the feature maps come as a dict, or the only one as a tensor
    pooling: str | None
    top: TopPlan | None


def plan(request: Request, file: WeightFile | None) -> Plan:
    """Settle everything that the request leaves open. Without a file, the weights will be random."""
    if file is None:
        depth, variant = request.depth or 50, request.variant or "torchvision"
        pixels: Pixels | None = usual_pixels(variant)
        has_top = not request.asks_for_no_top
    else:
        depth, variant = _depth_in(file, request.depth), _variant_in(file, request.variant)
        pixels = file.pixels
        has_top = request.asks_for_top or (file.has_classifier and not request.asks_for_no_top)
    if request.include_preprocessing and pixels is None:
        raise WeightsError(
            "we cannot tell or rebuild how its images were preprocessed: pass include_preprocessing=False"
        )
    return Plan(
        depth=depth,
        variant=variant,
        output_stride=request.output_stride or _output_stride_in(file),
        input_shape=request.input_shape or _input_shape(request, file, has_top),
        pixels=pixels,
        include_preprocessing=request.include_preprocessing,
        feature_maps=request.feature_maps,
        gives_dict=not isinstance(request.outputs, str | None),
        pooling=request.pooling,
        top=_top(request, file) if has_top else None,
    )


def _depth_in(file: WeightFile, wanted: int | None) -> int:
    """The file's depth, if its blocks are those of a network that `resnet` builds."""
    if layer := file.foreign_layer:
        raise WeightsError(f"its backbone has a layer that ResNet has not: {layer.description}")
    if STEM_CONV not in file.backbone:
        raise WeightsError("the weights of the stem are missing: load it into your own model with rk.load_weights")
    if file.depth is None:
        counts = tuple(count for stage, count in block_counts(file.backbone).items() if stage > 1)
        raise WeightsError(f"its stages have {counts} blocks, unlike any depth: compose it, and use rk.load_weights")
    *_, first_width = file.shape(Position(stage=2, block=0, unit=1, norm=False))
    if first_width > DEPTHS[file.depth].width:
        raise WeightsError("it holds Wide ResNet, which we do not build: compose it, and use rk.load_weights")
    if wanted not in (file.depth, None):
        raise WeightsError(f"it has depth {file.depth}, not {wanted}: use rk.resnet(weights={file.source!r})")
    return file.depth


def _variant_in(file: WeightFile, wanted: str | None) -> str:
    if not file.variants:
        raise WeightsError(f"its graph is none of our variants: {file.possible_traits[0]}")
    choices = " or ".join(f"variant={choice!r}" for choice in file.variants)
    if wanted is None and len(file.variants) > 1:
        raise WeightsError(f"nothing in it tells which graph it was trained in: pass {choices} (the first is usual)")
    if wanted not in (*file.variants, None):
        raise WeightsError(f"it needs {choices}, not {wanted!r}")
    return wanted or file.variants[0]


def _output_stride_in(file: WeightFile | None) -> int:
    if file is None:
        return 32
    if file.output_stride is None:
        raise WeightsError(
            "its strides and dilation are those of no output_stride: compose it, and use rk.load_weights"
        )
    return file.output_stride


def _input_shape(request: Request, file: WeightFile | None, has_top: bool) -> tuple[int | None, ...]:
    """A model that was built here gets its fixed size back, unless only its backbone is wanted for another job."""
    if file is None:
        return None, None, 3
    is_reopened_whole = request.outputs is None and request.classes is None and has_top == file.has_classifier
    if file.is_ours and is_reopened_whole and file.input_size:
        return *file.input_size, file.channels
    return None, None, file.channels


def _top(request: Request, file: WeightFile | None) -> TopPlan:
    stored = file.top if file else None
    labels = None
    if request.classes is not None:
        count, labels = _count_and_labels(request.classes)
    elif stored:
        count = stored.classes
    elif file:
        head = f"a head that we cannot rebuild ({', '.join(file.others[:4])})" if file.others else "no top"
        raise WeightsError(f"it has {head}: pass include_top=False, or classes= for a new one")
    else:
        count = 1000

    has_other_labels = bool(stored and labels and stored.labels and labels != stored.labels)
    kept = stored if stored and stored.classes == count and not has_other_labels else None
    activation = request.classifier_activation
    if activation == "auto":
        usual = "sigmoid" if count == 1 else "softmax"
        activation = kept.activation if kept and kept.activation else usual
    return TopPlan(count, activation, labels, is_new=kept is None)


def _count_and_labels(classes: int | Sequence[str]) -> tuple[int, list[str] | None]:
    if isinstance(classes, int | Integral):
        count, labels = int(classes), None
    else:
        count, labels = len(classes), list(map(str, classes))
    if count < 1 or isinstance(classes, str):
        raise ValueError(f"classes must be a positive count or a list of names, not {classes!r}")
    return count, labels
