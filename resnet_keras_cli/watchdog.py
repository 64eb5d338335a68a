"""A small second process that speaks for the command if that dies without a word.

When memory runs out in native code, the process is aborted or killed, and Python gets no exception to report. The
watchdog reads what native code logs. If the log ends without the command's farewell, it says so.
"""

import atexit
import faulthandler
import os
import re
import signal
import subprocess
import sys

_FAREWELL = b"resnet-keras has ended\n"
_STOPPED = b"Stack (most recent call first):\n"  # how faulthandler begins
_FATAL = re.compile(rb"^F\d{4} |: F |what\(\)|bad_alloc|[Oo]ut of memory")


def start(advice: str) -> None:
    """Send descriptor 2 to a watchdog, and give Python its own copy of the real one."""
    sys.stderr = os.fdopen(os.dup(2), "w", buffering=1, errors="backslashreplace")
    reading, writing = os.pipe()
    # In a session of its own, it is spared by Ctrl-C.
    command = [sys.executable, "-I", "-S", __file__, advice]
    subprocess.Popen(command, stdin=reading, stdout=subprocess.DEVNULL, start_new_session=True)
    os.dup2(writing, 2)
    os.close(reading)
    os.close(writing)
    atexit.register(os.write, 2, _FAREWELL)
    if os.name == "posix":
        # A handler in Python would wait for a compilation to end. This one logs at once, and lets the signal act.
        for stop in (signal.SIGTERM, signal.SIGHUP):
            faulthandler.register(stop, 2, all_threads=False, chain=True)


def _watch(advice: str) -> None:
    last_words, has_ended = b"", False
    for line in sys.stdin.buffer:
        has_ended = has_ended or line.endswith((_FAREWELL, _STOPPED))
        last_words = line.strip() if _FATAL.search(line) else last_words
    if not has_ended:
        logged = f" The last native message was: {last_words[:300].decode(errors='replace')}" if last_words else ""
        message = f"ended abruptly. Unless you stopped it, memory has probably run out: {advice}.{logged}"
        print(f"resnet-keras: {message}", file=sys.stderr)


if __name__ == "__main__":
    _watch(sys.argv[1])
