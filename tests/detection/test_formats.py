"""Each labelling tool's files, and the shapes in them."""

import json
import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from resnet_keras.detection import AnnotationError, read_annotations
from resnet_keras.detection.data import outlines
from tests.detection import shapes, tools
from tests.detection.shapes import flat
from tests.detection.tools import write
from tests.helpers import SHARED, needs_shared

WRITERS = [getattr(module, name) for module in (shapes, tools) for name in dir(module) if name.startswith("as_")]


@pytest.fixture
def rows(tmp_path):
    return shapes.draw(tmp_path, 3)


def boxes_in(path):
    return [row[1:] for row in flat(read_annotations(path))]


@pytest.mark.parametrize("writer", WRITERS)
def test_each_format_from_its_file_and_from_its_folder(writer, rows, tmp_path, monkeypatch):
    path = writer(tmp_path, rows)
    write(tmp_path / "README.txt", "3 images, 2 classes")
    write(tmp_path / "results.csv", "epoch,loss\n1,0.5")
    write(tmp_path / "notes.json", {"categories": []})
    monkeypatch.chdir(tmp_path)
    for given_path in (path, tmp_path, path.relative_to(tmp_path), "."):
        data = read_annotations(given_path)
        assert (flat(data), data.classes, data.clipped) == (rows, ["blue", "red"], 0)


@needs_shared
@pytest.mark.parametrize("case", sorted(SHARED.glob("annotations/*/")), ids=lambda path: path.name)
def test_reference_layouts(case):
    expected = json.loads((case / "expected.json").read_text())
    causes = {"csv-bbox-column": "one bbox column", "csv-size": "resized"}
    try:
        data = read_annotations(case / expected["give"], expected["split"])
    except AnnotationError as error:
        assert expected.get("or_refuse") and causes[case.name] in str(error)
        return
    assert sorted(image.path.name for image in data) == sorted(expected["images"])
    for image in data:
        objects = expected["images"][image.path.name]
        assert image.labels == [label for *_, label in objects]
        assert np.allclose(image.boxes, np.reshape([box for *box, _ in objects], (-1, 4)), atol=0.1)


@given(st.floats(1, 50), st.floats(1, 50), st.floats(-360, 360))
def test_an_ellipses_box_is_that_of_its_points(across, down, angle):
    around = np.linspace(0, 2 * math.pi, 2000)
    points = 7 + 9j + (across * np.cos(around) + 1j * down * np.sin(around)) * np.exp(1j * math.radians(angle))
    expected = [points.real.min(), points.imag.min(), points.real.max(), points.imag.max()]
    assert outlines.around_ellipse(7, 9, across, down, angle) == pytest.approx(expected, abs=1e-3)


def test_labelmes_shapes(rows, tmp_path):
    drawn = [
        {"shape_type": "circle", "points": [[50, 50], [53, 54]]},
        {"shape_type": "point", "points": [[1, 1]]},
        {"shape_type": "polygon", "points": [[10, 10], [20, 12], [15, 30]], "group_id": 0},
        {"shape_type": "polygon", "points": [[40, 10], [60, 12], [45, 20]], "group_id": 0},
    ]
    write(tmp_path / "0.json", {"imagePath": "0.png", "shapes": [shape | {"label": "a"} for shape in drawn]})
    assert boxes_in(tmp_path) == [(45, 45, 55, 55, "a"), (10, 10, 60, 30, "a")]


def test_cvats_shapes(rows, tmp_path):
    drawn = """<box label="a" xtl="10" ytl="40" xbr="50" ybr="60" rotation="90"/> <tag label="day"/>
        <polygon label="a" points="1,2;9,3;4,8"/> <ellipse label="a" cx="50" cy="50" rx="10" ry="5"/>
        <mask label="a" left="3" top="4" width="5" height="6"/>"""
    path = write(tmp_path / "a.xml", f'<annotations><image name="0.png">{drawn}</image></annotations>')
    assert boxes_in(path) == [(20, 30, 40, 70, "a"), (1, 2, 9, 8, "a"), (40, 45, 60, 55, "a"), (3, 4, 8, 10, "a")]
    with pytest.raises(AnnotationError, match="video's tracks"):
        read_annotations(write(path, "<annotations><track/></annotations>"))


@pytest.mark.parametrize(
    ("attributes", "label"),
    [({}, "object"), ({"kind": {"a": True, "b": False}}, "a"), ({"label": "a", "quality": "poor"}, "a")],
)
def test_vias_first_version_and_its_attributes(attributes, label, rows, tmp_path):
    def written(attributes):
        polygon = {"name": "polygon", "all_points_x": [1, 9, 4], "all_points_y": [2, 3, 8]}
        regions = {"0": {"shape_attributes": polygon, "region_attributes": attributes}}
        return write(tmp_path / "via.json", {"0.png123": {"filename": "0.png", "regions": regions}})

    assert boxes_in(written(attributes)) == [(1, 2, 9, 8, label)]
    with pytest.raises(AnnotationError, match="any of colour, size could hold the class"):
        read_annotations(written({"colour": "red", "size": "small"}))


def test_label_studios_turned_boxes_and_unfinished_tasks(rows, tmp_path):
    first, skipped, waiting = tasks = tools.label_studio_tasks(tmp_path, rows)
    first["data"]["image"] = "/data/local-files/?d=my%20set/0.png"
    size, shape = {"original_width": 160, "original_height": 128}, {"x": 50, "y": 25, "width": 25, "height": 12.5}
    results = [{"value": shape | {"rotation": 90}}, {"value": {"labels": ["a"]}}]
    first["annotations"][0]["result"] = [result | size | {"id": "one"} for result in results]
    skipped["annotations"][0]["was_cancelled"], waiting["annotations"] = True, []
    data = read_annotations(write(tmp_path / "p.json", tasks))
    assert flat(data) == [("0.png", 64, 32, 80, 72, "a")]
    assert "2 in tasks that are not labelled yet" in repr(data)
    first["annotations"] *= 2
    with pytest.raises(AnnotationError, match="task 1 was labelled 2 times"):
        read_annotations(write(tmp_path / "p.json", tasks))


@pytest.mark.parametrize(
    "line",
    [
        "1 0.5 0.5 0.25 0.5",
        "\ufeff\n1.0\t0.5\t.5\t2.5e-01\t0.5 \r\n\n",
        "1,0.5,0.5,0.25,0.5",
        "1, 0.5, 0.5, 0.25, 0.5",
        "1;0,5;0,5;0,25;0,5",
        "1 0,5 0,5 0,25 0,5",
        "1 0.375 0.25 0.625 0.3 0.5 0.75",
    ],
)
def test_yolos_lines_as_people_write_them(line, rows, tmp_path):
    write(tmp_path / "labels" / "0.txt", line)
    assert boxes_in(tmp_path) == [(60, 32, 100, 96, "1")]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("0 0.5 0.5 0.2 0.2 0.9", "1.txt, line 1: expected a class's number"),
        ("red 0.5 0.5 0.2 0.2", "1.txt, line 1: expected numbers"),
        ("0 50 50 20 20", "1.txt, line 1: YOLO's numbers are fractions"),
        ("2 0.5 0.5 0.2 0.2", "no class 2 among the 2 in .*classes.txt"),
    ],
)
def test_a_bad_yolo_file_among_good_ones_is_named(line, message, rows, tmp_path):
    write(tools.as_yolo(tmp_path, rows) / "labels" / "1.txt", line)
    with pytest.raises(AnnotationError, match=message):
        read_annotations(tmp_path)


@pytest.mark.parametrize("name", ["classes.txt", "data.yaml"])
def test_an_emptied_list_of_classes_is_named(name, rows, tmp_path):
    write(tools.as_yolo(tmp_path, rows) / name, "")
    with pytest.raises(AnnotationError, match=name):
        read_annotations(tmp_path)


def test_yolos_keypoints_are_no_polygon_and_names_stay_text(rows, tmp_path):
    write(tmp_path / "labels" / "0.txt", "1 0.5 0.5 0.25 0.5 0.1 0.1 0.9 0.9")
    write(tmp_path / "data.yaml", "kpt_shape: [2, 2]\rnames:\r  0: yes\r  1: no")
    assert boxes_in(tmp_path) == boxes_in(tmp_path / "labels") == [(60, 32, 100, 96, "no")]


@pytest.mark.parametrize(
    ("header", "message"),
    [("file,class,x,y,w,h", "a corner or the centre"), ("file,class,xmin,ymin,xmax,ymx,width,height", "named y2")],
)
def test_columns_that_could_mean_two_things_are_refused(header, message, rows, tmp_path):
    with pytest.raises(AnnotationError, match=message):
        read_annotations(write(tmp_path / "t.csv", f"{header}\n0.png,a,5,5,9,9"))
