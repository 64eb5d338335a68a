"""The graph in a Keras 1, 2 or 3 model config, read as plain JSON. No class that it names is looked up."""

from collections.abc import Iterator
from typing import Any

from resnet_keras.graph.node import Node, arguments_of, is_custom_module
from resnet_keras.weights.formats.contents import within_limit


def sublayers(model: dict[str, Any]) -> list[dict[str, Any]]:
    """The entries of a model's layers; none for a plain layer."""
    config = model["config"]
    return config if isinstance(config, list) else config.get("layers", [])


def nodes_in(model: dict[str, Any], feeding: tuple[Node, ...] = (), level: int = 0) -> list[Node]:
    """Flatten a model and the models nested in it. The last node is its output."""
    within_limit(level, "levels of nesting")
    nodes: list[Node] = []
    by_name: dict[str, Node] = {}
    for entry in sublayers(model):
        node = _node(entry)
        if node.kind == "InputLayer":
            node.inputs = list(feeding)
        elif model["class_name"] == "Sequential":
            node.inputs = nodes[-1:] or list(feeding)
        else:
            named = _strings(entry.get("inbound_nodes", []))
            node.inputs = [by_name[name] for name in named if name in by_name]
        if sublayers(entry):
            nested = nodes_in(entry, tuple(node.inputs), level + 1)
            outputs = set(_strings(entry["config"].get("output_layers"))) if isinstance(entry["config"], dict) else ()
            node.inputs = [inner for inner in nested if inner.name in outputs] or nested[-1:]
            nodes += nested
        nodes.append(node)
        by_name[node.name] = node
        within_limit(len(nodes), "entries")
    return nodes


def outputs_in(model: dict[str, Any]) -> list[str]:
    """The keys of a model's outputs if they are a dict, or else the names of the layers that give them."""
    layers = sublayers(model)
    if layers and model["class_name"] == "Sequential":
        return outputs_in(layers[-1]) or [_node(layers[-1]).name]
    outputs = model["config"].get("output_layers", []) if layers else []
    return list(outputs) if isinstance(outputs, dict) else list(_strings(outputs))


def _node(entry: dict[str, Any]) -> Node:
    config = entry["config"] if isinstance(entry["config"], dict) else {}
    name = entry.get("name") or config.get("name", "")
    arguments = _arguments(entry.get("inbound_nodes"))
    if entry["class_name"] == "TimeDistributed":
        entry = config["layer"]
        config = entry["config"]
    config = {key: value for key, value in config.items() if key != "layers"}
    package, _, kind = entry["class_name"].rpartition(">")  # A registered class may come as "package>Class".
    is_custom = is_custom_module(package or entry.get("module", "keras") or "")
    return Node(name, kind, config, arguments=arguments, is_custom=is_custom)


def _arguments(calls: Any) -> dict[str, Any]:
    """Those of a layer's first call. Keras 2 lists a layer, two numbers and then the keywords, at times in a list."""
    call = calls[0] if calls else []
    if isinstance(call, dict):
        return arguments_of(_decoded(call["args"]), {key: _decoded(value) for key, value in call["kwargs"].items()})
    call = call[0] if call and isinstance(call[0], list) else call
    return arguments_of((), {key: _decoded(value) for key, value in call[3].items()}) if len(call) > 3 else {}


def _decoded(value: Any) -> Any:
    """An argument as Python had it, with arrays as tuples."""
    if isinstance(value, list):
        return tuple(map(_decoded, value))
    if not isinstance(value, dict):
        return value
    kind, config = value.get("class_name"), value.get("config", value)
    if kind == "__ellipsis__":
        return ...
    if kind in ("__numpy__", "__tensor__", "__tuple__"):
        return _decoded(config.get("value", config.get("items")))
    return slice(config["start"], config["stop"], config["step"]) if "step" in config else value


def _strings(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict):
        yield from _strings(value.get("keras_history", list(value.values())))
    elif isinstance(value, list):
        for item in value:
            yield from _strings(item)
