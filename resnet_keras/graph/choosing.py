"""Looking at one ResNet in a graph that holds several, as if it stood there alone."""

from collections.abc import Collection, Sequence

from resnet_keras.graph.node import Node
from resnet_keras.network.prefixes import owner_of, without_prefix


def nodes_of_one_resnet(
    nodes: list[Node], prefixes: Sequence[str], chosen: str, weighted: Collection[str], with_rest: bool
) -> list[Node]:
    """A ResNet's own nodes, which lose their prefix, and the weightless ones that feed it.

    Args:
        nodes: all those of the graph.
        prefixes: those of all its ResNets.
        chosen: one of them.
        weighted: the names of the layers that have weights.
        with_rest: whether to keep all the nodes that belong to no ResNet.
    """
    owners = {node: owner_of(node.name, prefixes) for node in nodes}
    own = [node for node in nodes if owners[node] == chosen]
    feeding = set(Node("", "", {}, own).upstream())
    keeps_rest = with_rest or len(prefixes) == 1

    def is_kept(node: Node) -> bool:
        if owners[node] is not None:
            return owners[node] == chosen
        return keeps_rest or (node in feeding and node.name not in weighted)

    kept = list(filter(is_kept, nodes))
    for node in own:
        node.name = without_prefix(node.name, chosen)
    return kept
