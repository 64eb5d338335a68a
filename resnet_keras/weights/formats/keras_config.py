"""The graph in a Keras 1, 2 or 3 model config, read as plain JSON. Nothing is built from it."""

from collections.abc import Iterator
from typing import Any

from resnet_keras.graph.node import Node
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
            nodes += nodes_in(entry, tuple(node.inputs), level + 1)
            node.inputs = nodes[-1:]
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
    if entry["class_name"] == "TimeDistributed":
        entry = config["layer"]
        config = entry["config"]
    config = {key: value for key, value in config.items() if key != "layers"}
    kind = entry["class_name"].rpartition(">")[2]  # a registered class may come as "package>Class"
    return Node(name, kind, {**config, "arguments_of_call": entry.get("inbound_nodes")})


def _strings(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict):
        yield from _strings(value.get("keras_history", list(value.values())))
    elif isinstance(value, list):
        for item in value:
            yield from _strings(item)
