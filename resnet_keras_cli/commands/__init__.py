"""A function per command. Each takes the parser's options as keywords, and may return an exit status."""

from resnet_keras_cli.commands.boxes import detect, train
from resnet_keras_cli.commands.checkouts import migrate
from resnet_keras_cli.commands.inspecting import inspect
from resnet_keras_cli.commands.labels import classify, embed, finetune
from resnet_keras_cli.commands.scoring import evaluate
from resnet_keras_cli.commands.weight_files import convert, export

__all__ = ["classify", "convert", "detect", "embed", "evaluate", "export", "finetune", "inspect", "migrate", "train"]
