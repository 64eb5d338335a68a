"""The `resnet-keras` command.

It is a package of its own so that it can answer `--help` at once, and silence TensorFlow before that is imported.
"""

import logging
import os
import platform
import sys
import warnings
from collections.abc import Sequence

from resnet_keras_cli import watchdog
from resnet_keras_cli.parser import parse

# On Linux, TensorFlow uses oneDNN's kernels only on recent processors, though these commands gain as much on older
# ones. The others run plain Keras models on one image, at which oneDNN is very slow there.
_ON_THE_FAST_PATH = ("classify", "detect", "embed", "evaluate", "finetune", "train")


def main() -> int:
    # Otherwise TensorFlow and JAX take nearly all of every card's memory at the start.
    os.environ.setdefault("TF_FORCE_GPU_ALLOW_GROWTH", "true")
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    command = next(iter(sys.argv[1:]), None)
    if command in _ON_THE_FAST_PATH and platform.machine() == "x86_64":
        os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "1")
    if not os.environ.get("RESNET_KERAS_DEBUG"):
        is_training = command in ("train", "finetune")
        _silence_libraries("lower --batch-size or --size" if is_training else "close other programs")
    return run(sys.argv[1:])


def run(argv: Sequence[str]) -> int:
    """Run one command, and return its exit status."""
    options = vars(parse(argv))
    try:
        from resnet_keras_cli import commands

        return getattr(commands, options.pop("command"))(**options) or 0
    except BrokenPipeError:  # the reader, such as `head`, has had enough
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except KeyboardInterrupt:
        print("resnet-keras: interrupted", file=sys.stderr)
        return 130
    except (ValueError, OSError, ImportError, FloatingPointError, MemoryError) as error:
        if os.environ.get("RESNET_KERAS_DEBUG"):
            raise
        print(f"resnet-keras: {' '.join(str(error).split())}", file=sys.stderr)
        return 1


def _silence_libraries(advice_on_memory: str) -> None:
    watchdog.start(advice_on_memory)  # Native code logs straight to descriptor 2, whatever its log level.
    logging.disable(logging.ERROR)
    warnings.simplefilter("ignore")
    warnings.filterwarnings("default", "this machine has no known support")
    warnings.formatwarning = lambda message, *_, **__: f"resnet-keras: {message}\n"
