"""migrate."""

import sys

from resnet_keras.utils.files import as_path
from resnet_keras.utils.tables import printable
from resnet_keras_cli.commands.output import say
from resnet_keras_cli.migration.checkouts import PACKAGE, migration_of


def migrate(checkout: str) -> None:
    migration = migration_of(as_path(checkout))
    sys.stdout.buffer.write(migration.patch)
    sys.stdout.flush()
    if migration.changed:
        say(f"The patch changes {', '.join(migration.changed)}.")
        say("Apply it in the checkout, with git apply or patch -p1.")
        say(f"{PACKAGE}/resnet.py is then no longer used, nor any change that you made to it.")
    else:
        say("There is nothing to change.")
    if migration.notes:
        say("Not mended, with the lines counted as after the patch:")
    for note in migration.notes:
        say(printable(f"  {note}"))
