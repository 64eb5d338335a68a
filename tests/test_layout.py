"""The package's rooms, and the direction in which they may import."""

import ast

import pytest

from tests.helpers import ROOT

PACKAGE = ROOT / "resnet_keras"
# Each may import itself and those before it.
ORDER = [
    *("utils", "network", "graph", "weights", "fast", "planning", "models", "applications", "frcnn", "inference"),
    *("training", "judging", "plots", "detection", "exporting", "__init__"),
]
MODULES = sorted(path.relative_to(PACKAGE) for path in PACKAGE.rglob("*.py"))


def imported_rooms(module):
    for node in ast.walk(ast.parse((PACKAGE / module).read_text())):
        if isinstance(node, ast.Import):
            names = [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            assert not node.level, f"{module} has a relative import"
            names = [f"{node.module}.{alias.name}" for alias in node.names]
        else:
            continue
        for package, room, *_ in (f"{name}.__init__".split(".") for name in names):
            if package.startswith("resnet_keras"):
                yield room


def test_imports_lead_one_way():
    for module in MODULES:
        allowed = ORDER[: ORDER.index(module.parts[0].removesuffix(".py")) + 1]
        assert set(imported_rooms(module)) <= set(allowed), f"{module} may import only from {allowed}"


def test_few_modules_lie_loose():
    assert len([module for module in MODULES if len(module.parts) == 1]) <= 8


@pytest.mark.parametrize("package", ["resnet_keras", "resnet_keras_cli"])
def test_private_attributes_of_other_objects_are_read_in_one_file(package):
    found = {
        (path.name, node.attr)
        for path in (ROOT / package).rglob("*.py")
        for node in ast.walk(ast.parse(path.read_text()))
        if isinstance(node, ast.Attribute) and node.attr.startswith("_") and not node.attr.startswith("__")
        if ast.unparse(node.value) != "self" and path.name != "keras_internals.py"
    }
    not_keras = {"_replace", "_asdict", "_repr_html_", "_experimental_calibrate_only"}  # Python, Jupyter and LiteRT
    assert {(name, attribute) for name, attribute in found if attribute not in not_keras} == set()
