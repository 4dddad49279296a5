"""Tasks that misbehave in the ways that real ones do. Workers import this module."""

import importlib
import os
import signal
import sys
import threading
import time
from pathlib import Path

from polyhpc.errors import InputError


def act(order):
    """An order is a number to square, or (what to do, a file that counts the attempts).

    A signal is sent to the worker, on the first attempt only. "kill worker" does so every time.
    """
    if isinstance(order, int):
        return order**2
    action, tally = order
    with Path(tally).open("a") as file:
        file.write("x")
    first_time = Path(tally).read_text() == "x"
    if action == "raise":
        raise ValueError("no such crystal")
    if action == "segfault" or (action == "segfault once" and first_time):
        os.kill(os.getpid(), signal.SIGSEGV)
    if action == "hang":
        time.sleep(3600)
    if action == "kill worker" or (isinstance(action, signal.Signals) and first_time):
        os.kill(os.getppid(), signal.SIGKILL if action == "kill worker" else action)
        time.sleep(3600)
    if action == "raise what cannot be pickled":
        raise ValueError("no such lock", threading.Lock())
    if action == "import":
        importlib.import_module("a_module_that_is_not_installed")
    if action == "return what cannot be pickled":
        return threading.Lock()
    if action == "return what cannot be unpickled":
        return Unloadable()
    return action


class Unloadable:
    def __reduce__(self):
        return int, ("not a number",)


def together(orders):
    """As a GPU does: takes every item before it finishes any, and finishes the last one first."""
    for position, order in reversed(list(enumerate(orders))):
        yield position, act(order)


def nap(seconds):
    time.sleep(seconds)
    return os.getppid()


def describe(_):
    time.sleep(0.2)
    names = ("CUDA_VISIBLE_DEVICES", "OMP_NUM_THREADS", "SLURM_PROCID", "PALS_RANKID")
    return {name: os.environ.get(name) for name in names} | {"dask": "dask" in sys.modules}


def nap_once(order):
    seconds, tally = order
    with Path(tally).open("a") as file:
        file.write("x")
    return nap(seconds)


def never_starts(items):
    raise InputError("this node has no GPU")


def own_process(number):
    if number < 0:
        raise ValueError("negative")
    return number, os.getpid()
