"""The `resnet-keras` command.

It is a package of its own so that it can answer `--help` at once, and silence TensorFlow before that is imported.
"""

import logging
import os
import sys
import warnings
from collections.abc import Sequence

from resnet_keras_cli.parser import parse


def main() -> int:
    if not os.environ.get("RESNET_KERAS_DEBUG"):
        _silence_libraries()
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
    except (ValueError, OSError, ImportError, FloatingPointError) as error:
        if os.environ.get("RESNET_KERAS_DEBUG"):
            raise
        print(f"resnet-keras: {' '.join(str(error).split())}", file=sys.stderr)
        return 1


def _silence_libraries() -> None:
    """Native code logs straight to descriptor 2, whatever its log level. Python gets its own copy of that."""
    sys.stderr = os.fdopen(os.dup(2), "w", buffering=1, errors="backslashreplace")
    os.dup2(os.open(os.devnull, os.O_WRONLY), 2)
    logging.disable(logging.ERROR)
    warnings.simplefilter("ignore")
    warnings.filterwarnings("default", "this machine has no hardware")
    warnings.formatwarning = lambda message, *_, **__: f"resnet-keras: {message}\n"
