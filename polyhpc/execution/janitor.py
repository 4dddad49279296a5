"""A shell that outlives the driver, to cancel its jobs and remove its keys however it ends."""

import shlex
import signal
import tempfile
from pathlib import Path
from subprocess import PIPE, Popen

STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGUSR1)
# `sort` waits for the driver's pipe to close, as it does even on SIGKILL.
_SCRIPT = """trap '' INT TERM HUP USR1; sort | uniq -u | sh >/dev/null 2>&1; rm -rf "$0" """


class Janitor:
    """`keys` is a new private folder inside `parent`, or else in the temporary folder."""

    def __init__(self, parent: Path | None = None) -> None:
        self.keys = Path(tempfile.mkdtemp(prefix=".keys-", dir=parent))
        words = ["sh", "-c", _SCRIPT, str(self.keys)]
        self._shell = Popen(words, stdin=PIPE, start_new_session=True, text=True)

    def toggle(self, command: tuple[str, ...]) -> None:
        """Have `command` run at the end. Giving it a second time takes it back."""
        print(shlex.join(command), file=self._shell.stdin, flush=True)

    def close(self) -> None:
        self._shell.communicate()
