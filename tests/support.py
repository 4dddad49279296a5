"""What tests of every part share."""

import io
import json
import shutil
import subprocess
import sys
from contextlib import redirect_stderr, redirect_stdout
from pathlib import Path
from unittest.mock import patch

import pytest

from polyhpc.cli import main

ROOT = Path(__file__).parent.parent
POLYHPC = [sys.executable, "-m", "polyhpc"]


def polyhpc(*arguments, status=0, launcher=(), timeout=600, **options):
    """Run the command as a user would, and check its exit status."""
    command = [*launcher, *POLYHPC, *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, timeout=timeout, **options)
    assert done.returncode == status, done.stdout + done.stderr
    assert "Traceback" not in done.stderr, done.stderr
    return done


def command(*arguments, status=0):
    """Like `polyhpc`, in this process, which saves seconds of importing."""
    out, err, argv = io.StringIO(), io.StringIO(), ["polyhpc", *map(str, arguments)]
    with (
        patch("sys.argv", argv),
        redirect_stdout(out),
        redirect_stderr(err),
        pytest.raises(SystemExit) as end,
    ):
        main()
    assert end.value.code == status, out.getvalue() + err.getvalue()
    return subprocess.CompletedProcess(argv, status, out.getvalue(), err.getvalue())


def limited(option):
    """A launcher that sets a `ulimit`. Python code after a fork can crash once MPI has started."""
    return "sh", "-c", f'ulimit {option} && exec "$@"', "sh"


def json_lines(done):
    return [json.loads(line) for line in done.stdout.splitlines()]


def outside_data(relative):
    """Other people's files, which are kept beside the checkout; skips the test without them."""
    path = ROOT.parent / "shared" / relative
    if not path.exists():
        pytest.skip(f"{relative} is third-party data, which is not part of this repository")
    return path


def _loopback_namespace():
    """MPI, Dask and torchrun listen on every address, so give them loopback alone if we may."""
    setup = 'ip link set lo up && ip addr add 127.0.0.2/8 dev lo && exec "$@"'
    prefix = ("unshare", "--net", "sh", "-c", setup, "sh")
    usable = shutil.which("unshare") and not subprocess.call(
        [*prefix, "true"], stderr=subprocess.DEVNULL
    )
    return prefix if usable else ()


LOOPBACK = _loopback_namespace()
