"""What the projects' test scripts do between the networks, and what one training run chose. Data only."""

from dataclasses import dataclass

from resnet_keras.detection.anchors import Shapes
from resnet_keras.detection.resizing.cubic import OPENCV, PILLOW, Cubic

STRIDE = 16  # the pixels along a cell of the feature map


@dataclass(frozen=True)
class Project:
    """The habits of one project's test script.

    Attributes:
        cubic: how it resizes images.
        anchor_offset: where an anchor's centre lies in its cell, from 0 to 1.
        clips_anchors: whether anchors are cut to the image before their deltas apply.
        in_whole_cells: whether every box is rounded to the cells of the feature map, and so is a RoI's x, y, w, h.
            Otherwise a RoI is y1, x1, y2, x2 in 0..1.
        candidates: how many of the best anchors go into suppression.
        proposals: how many come out of it.
        background_can_win: whether a RoI is dropped if background is likelier than each class.
        most_overlap: the IoU above which an object suppresses another of its class.
        min_score: below this, the script shows no box.
    """

    cubic: Cubic
    anchor_offset: float
    clips_anchors: bool
    in_whole_cells: bool
    candidates: int
    proposals: int
    background_can_win: bool
    most_overlap: float
    min_score: float


PROJECTS = {
    # Its training centres anchors on their cells and its proposals do not, but the head has learnt from those.
    "keras-frcnn": Project(
        cubic=OPENCV,
        anchor_offset=0.0,
        clips_anchors=False,
        in_whole_cells=True,
        candidates=50_000,  # The script takes all, of which an image of 600x2000 has fewer.
        proposals=300,
        background_can_win=True,
        most_overlap=0.5,
        min_score=0.8,
    ),
    "bubbliiiing": Project(
        cubic=PILLOW,
        anchor_offset=0.5,
        clips_anchors=True,
        in_whole_cells=False,
        candidates=12_000,
        proposals=150,
        background_can_win=False,
        most_overlap=0.3,
        min_score=0.5,
    ),
}


@dataclass(frozen=True)
class Choices:
    """What a checkpoint lacks, and its project keeps beside it or in its source.

    Attributes:
        classes: their names, without background.
        size: the short side that images are resized to.
        anchors: their (width, height) in pixels of the resized image, in the order of the network's channels.
        anchor_scaling: what the four deltas of an anchor are divided by.
        box_scaling: what those of a RoI are divided by.
        mean: what the script subtracts from each colour.
        deviation: what it then divides by.
    """

    classes: list[str]
    size: int
    anchors: Shapes
    anchor_scaling: float
    box_scaling: list[float]
    mean: list[float]
    deviation: float
