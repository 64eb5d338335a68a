"""Deciding what `resnet` is to build, from its arguments and from what the weight file tells."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from numbers import Integral

from resnet_keras.graph.ending import Ending
from resnet_keras.graph.front import Front
from resnet_keras.network.facts import Status
from resnet_keras.network.layer_names import STEM_CONV, Position, block_counts
from resnet_keras.network.plain_layers import GLOBAL_POOLS, TRAINING_ONLY, PlainLayer, global_pool, pooling_of
from resnet_keras.network.variants import DEPTHS, OUTPUT_STRIDES, VARIANTS
from resnet_keras.utils.errors import WeightsError, one_of
from resnet_keras.utils.pixels import Pixels
from resnet_keras.utils.tables import abridged
from resnet_keras.weights.feeding import pixels_for
from resnet_keras.weights.findings import ask_for_missing, usual_activation
from resnet_keras.weights.identify import WeightFile
from resnet_keras.weights.presets import usual_pixels
from resnet_keras.weights.tops import Top

FEATURE_MAPS = ("C1", "C2", "C3", "C4", "C5")
_HOW_TO_REBUILD_BLOCKS = "Build it as it was, with weights=None and any before_add, and call rk.load_weights"
_HOW_TO_BUILD_A_HEAD = """\
Pass include_top=False for the backbone, or classes= for a new top. Or build the head as it was trained, and load it:
    backbone = rk.resnet({depth}, None, {variant!r}, include_top=False)
    x = keras.layers.GlobalAveragePooling2D()(backbone.output)
    x = ...  # your layers, with the weights {shapes}
    model = keras.Model(backbone.input, x)
    rk.load_weights(model, {source!r}{pixels})"""


@dataclass(frozen=True)
class Request:
    """The arguments of `resnet` that a weight file may complete or contradict. Making one checks them."""

    depth: int | None
    variant: str | None
    include_top: bool | None = None
    classes: int | Sequence[str] | None = None
    classifier_activation: str | None = "auto"
    outputs: str | Sequence[str] | None = None
    pooling: str | None = None
    output_stride: int | None = None
    input_shape: Sequence[int | None] | None = None
    include_preprocessing: bool = True
    pixels: Pixels | None = None
    width_factor: int | None = None

    def __post_init__(self) -> None:
        one_of("depth", self.depth, (*DEPTHS, None))
        one_of("variant", self.variant, (*VARIANTS, None))
        one_of("pooling", self.pooling, (*GLOBAL_POOLS, None))
        one_of("output_stride", self.output_stride, (*OUTPUT_STRIDES, None))
        for name in self.feature_maps or [""]:  # An empty list is refused too.
            one_of("outputs", name, FEATURE_MAPS)
        if self.asks_for_top and self.asks_for_no_top:
            raise ValueError("include_top=True and classes ask for a top, which outputs and include_top=False omit")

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
        return bool(self.outputs or (self.pooling and not self.asks_for_top)) or self.include_top is False


@dataclass(frozen=True)
class TopPlan:
    ending: Ending
    labels: list[str] | None
    is_new: bool  # whether it starts at random, although the backbone is loaded


@dataclass(frozen=True)
class Plan:
    """A network with nothing left to decide."""

    depth: int
    width_factor: int
    variant: str
    output_stride: int
    input_shape: Sequence[int | None]
    pixels: Pixels | None  # what the stem is to be fed
    include_preprocessing: bool
    front: Front
    feature_maps: list[str]
    gives_dict: bool  # whether the feature maps come as a dict, or the only one as a tensor
    pooling: str | None
    top: TopPlan | None


def plan(request: Request, file: WeightFile | None) -> Plan:
    """Settle everything that the request leaves open. Without a file, the weights will be random."""
    if file is None:
        depth, width_factor, variant = request.depth or 50, request.width_factor or 1, request.variant or "torchvision"
        pixels: Pixels | None = usual_pixels(variant).with_colours_of(request.pixels or usual_pixels(variant))
        top, front = None if request.asks_for_no_top else _top(request, None), Front()
    else:
        depth = _depth_in(file, request.depth)
        width_factor, variant = _width_factor_in(file, depth, request.width_factor), _variant_in(file, request.variant)
        has_top = request.asks_for_top or (file.has_classifier and not request.asks_for_no_top)
        top = _top(request, file) if has_top else None
        front = _front(request, file, top)
        ask_for_missing(file, request.variant, _open_arguments(request, top))
        pixels = pixels_for(file, variant, request.pixels)
    return Plan(
        depth=depth,
        width_factor=width_factor,
        variant=variant,
        output_stride=request.output_stride or _output_stride_in(file),
        input_shape=request.input_shape or _input_shape(request, file, front, top),
        pixels=pixels,
        include_preprocessing=request.include_preprocessing,
        front=front,
        feature_maps=request.feature_maps,
        gives_dict=not isinstance(request.outputs, str | None),
        pooling=request.pooling,
        top=top,
    )


def _open_arguments(request: Request, top: TopPlan | None) -> list[str]:
    """The arguments that the model's numbers depend on, and that the caller has not stated."""
    keeps_top = top is not None and not top.is_new
    is_open = {
        "variant": request.variant is None,
        "pixels": request.pixels is None and request.include_preprocessing,
        "output_stride": request.output_stride is None and (top is None or keeps_top),  # A new top learns on any.
        "pooling": request.pooling is None and keeps_top,
        "classifier_activation": request.classifier_activation == "auto" and keeps_top,
    }
    return [name for name in is_open if is_open[name]]


def _depth_in(file: WeightFile, wanted: int | None) -> int:
    """The file's depth, if its blocks are those of a network that `resnet` builds."""
    way_out = "compose it from blocks, and use rk.load_weights"
    if layer := file.foreign_layer:
        raise WeightsError(f"its backbone has a layer that ResNet has not: {layer}. {_HOW_TO_REBUILD_BLOCKS}")
    if STEM_CONV not in file.backbone:
        raise WeightsError("the weights of the stem are missing: load it into your own model with rk.load_weights")
    if (side := file.shape(STEM_CONV)[0]) != 7:
        raise WeightsError(f"it has a {side}x{side} stem, as ResNets for CIFAR do, with unknown strides: {way_out}")
    if file.depth is None:
        counts = tuple(count for stage, count in block_counts(file.backbone).items() if stage > 1)
        raise WeightsError(f"its stages have {counts} blocks, unlike any depth: {way_out}")
    if wanted not in (file.depth, None):
        raise WeightsError(f"it has depth {file.depth}, not {wanted}: use rk.resnet(weights={file.source!r})")
    return file.depth


def _width_factor_in(file: WeightFile, depth: int, wanted: int | None) -> int:
    first_width = file.shape(Position(stage=2, block=0, unit=1, norm=False))[-1]
    factor, remainder = divmod(first_width, DEPTHS[depth].width)
    if remainder or factor not in DEPTHS[depth].width_factors:
        raise WeightsError(f"its first block is {first_width} wide: compose it from blocks, and use rk.load_weights")
    if wanted not in (factor, None):
        raise WeightsError(f"it has width_factor={factor}, not {wanted}")
    return factor


def _variant_in(file: WeightFile, wanted: str | None) -> str:
    """Where the file may be several and none is wanted, the usual one stands in until `ask_for_missing` raises."""
    if not file.variants:
        raise WeightsError(f"its graph is none of our variants: {file.possible_traits[0]}")
    if wanted and all(traits.differences(VARIANTS[wanted]) for traits in file.possible_traits):
        raise WeightsError(f"it needs {' or '.join(f'variant={name!r}' for name in file.variants)}, not {wanted!r}")
    return wanted or file.variants[0]


def _output_stride_in(file: WeightFile | None) -> int:
    if file is None:
        return 32
    if file.output_stride is None:
        raise WeightsError(
            "its strides and dilation are those of no output_stride: compose it, and use rk.load_weights"
        )
    return file.output_stride


def _is_reopened_whole(request: Request, file: WeightFile, top: TopPlan | None) -> bool:
    return request.outputs is None and request.classes is None and (top is not None) == file.has_classifier


def _front(request: Request, file: WeightFile, top: TopPlan | None) -> Front:
    """The layers in front of the stem. Augmentation belongs to the file's own job, so another job goes without."""
    if not request.include_preprocessing:
        return Front()
    if file.front.obstacle:
        raise WeightsError(
            f"we cannot rebuild how its images were preprocessed ({file.front.obstacle}): "
            "pass include_preprocessing=False, and feed the stem yourself"
        )
    if _is_reopened_whole(request, file, top):
        return file.front
    before, after = (
        tuple(layer for layer in layers if layer.kind not in TRAINING_ONLY)
        for layers in (file.front.before, file.front.after)
    )
    return replace(file.front, before=before, after=after)


def _input_shape(
    request: Request, file: WeightFile | None, front: Front, top: TopPlan | None
) -> tuple[int | None, ...]:
    """Any size, unless a layer needs the file's, or a model that was built here with a fixed one is reopened whole."""
    if file is None:
        return None, None, 3
    needs_its_size = any(layer.kind == "RandomCrop" for layer in front.layers) or (
        top and not top.ending.takes_any_size
    )
    is_fixed = needs_its_size or (file.is_ours and _is_reopened_whole(request, file, top))
    size = file.input_size if is_fixed else None
    if is_fixed and file.front.resizes and not request.include_preprocessing:
        size = file.front.first_size()
    return *(size or (None, None)), file.channels


def _top(request: Request, file: WeightFile | None) -> TopPlan:
    stored = file.top if file else None
    labels = None
    if request.classes is not None:
        count, labels = _count_and_labels(request.classes)
    elif stored:
        count = stored.classes
    elif file:
        raise WeightsError(_why_there_is_no_top(file))
    else:
        count = 1000

    has_other_labels = bool(stored and labels and stored.labels and labels != stored.labels)
    if stored and stored.classes == count and not has_other_labels:
        ending, labels, is_new = _with_pooling(stored, request.pooling), labels or stored.labels, False
    else:
        dense = PlainLayer(f"fc{count}", "Dense", {"units": count})
        ending, is_new = Ending((global_pool(request.pooling or "avg"), dense), None), True
    activation = request.classifier_activation
    if activation == "auto":
        activation = ending.activation or usual_activation(count)
    return TopPlan(ending._replace(activation=activation), labels, is_new)


def _with_pooling(top: Top, stated: str | None) -> Ending:
    layers, own = top.ending.layers, pooling_of(top.ending.layers)
    if stated in (own, None):
        return top.ending
    if top.pooling == Status.RECORDED:
        raise WeightsError(f"its top has pooling={own!r}, not {stated!r}: leave it out, or pass include_top=False")
    return top.ending._replace(layers=(global_pool(str(stated)), *layers[1:]))


def _why_there_is_no_top(file: WeightFile) -> str:
    if not file.head_layers:
        return "it has no top: pass include_top=False, or classes= for a new one"
    shapes = abridged([f"{name} {file.contents.layers[name][0].shape}" for name in file.head_layers])
    pixels = "" if file.pixels else ", pixels=..."
    example = {"depth": file.depth, "variant": file.variants[0], "source": file.source}
    advice = _HOW_TO_BUILD_A_HEAD.format(**example, shapes=shapes, pixels=pixels)
    return f"it has a head that we cannot rebuild ({file.top_obstacle}).\n{advice}"


def _count_and_labels(classes: int | Sequence[str]) -> tuple[int, list[str] | None]:
    if isinstance(classes, int | Integral):
        count, labels = int(classes), None
    else:
        count, labels = len(classes), list(map(str, classes))
    if count < 1 or isinstance(classes, str):
        raise ValueError(f"classes must be a positive count or a list of names, not {classes!r}")
    return count, labels
