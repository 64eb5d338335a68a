"""Narrowing a Keras file's contents to one of the ResNets that stand side by side in it."""

from functools import reduce

from resnet_keras.graph.choosing import nodes_of_one_resnet
from resnet_keras.network.facts import Facts
from resnet_keras.network.prefixes import owner_of, prefixes_in, without_prefix
from resnet_keras.utils.errors import WeightsError
from resnet_keras.weights.formats.contents import Contents


def choose_resnet(contents: Contents, part: str | None, with_rest: bool) -> None:
    """Keep the layers of the ResNet whose prefix is `part`, under their usual names.

    Args:
        contents: those of the file, which are changed.
        part: None will do where there is only one ResNet.
        with_rest: whether to keep the weights that belong to no ResNet, such as a head that reads them all.
    """
    prefixes = prefixes_in(contents.layers)
    if contents.is_from_pytorch or not any(prefixes):
        return
    is_alone = len(prefixes) == 1
    chosen = prefixes[0] if is_alone and part is None else part
    if chosen is None or chosen not in prefixes:
        choices = " or ".join(f"part={prefix!r}" for prefix in prefixes)
        raise WeightsError(f"its ResNets have prefixes: choose {choices}, or build the model and call rk.load_weights")

    def is_kept(name: str) -> bool:
        owner = owner_of(name, prefixes)
        return owner == chosen or (owner is None and (with_rest or is_alone or name not in contents.layers))

    contents.nodes = nodes_of_one_resnet(contents.nodes, prefixes, chosen, contents.layers, with_rest)
    contents.names = [without_prefix(name, chosen) for name in contents.names if is_kept(name)]
    contents.layers = {without_prefix(name, chosen): kept for name, kept in contents.layers.items() if is_kept(name)}
    contents.part = part
    if not is_alone:
        own_notes = [facts for name, facts in contents.notes.items() if owner_of(name, prefixes) == chosen]
        contents.facts = reduce(Facts.updated, own_notes, Facts())
