"""Runs the steps of the check in child processes, so that a crash or a hang fails one step."""

import pickle
import pkgutil
import tempfile
import time
import traceback
from collections.abc import Collection, Iterator
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path

from polyhpc.errors import InputError, PolyhpcError
from polyhpc.execution.supervisor import Supervisor
from polyhpc.execution.work import Work, one_by_one
from polyhpc.support.progress import note
from polyhpc.workflows.check.trial import Finding, Trial

# The campaign comes first: a GPU in exclusive mode would refuse its worker once we had used it.
STEPS = {
    "campaign": "campaign:launch_a_campaign",
    "relax": "references:check_relax",
    "domains": "references:check_domains",
    "card": "bulk:check_card",
    "train": "learning:check_training",
    "explain": "learning:check_explanation",
    "bulk-model": "bulk:check_bulk_model",
    "relax-speed": "speed:time_relax",
    "domains-speed": "speed:time_domains",
}
_STEP_LIMIT_S = 900


def chosen_steps(names: Collection[str]) -> list[str]:
    """These of `STEPS` in their order, or all of them if none is named."""
    if unknown := [name for name in names if name not in STEPS]:
        raise InputError(f"only: {unknown[0]} is not a step; choose among {', '.join(STEPS)}.")
    return [name for name in STEPS if name in names or not names]


def run_steps(names: Collection[str], device: str) -> Iterator[Finding]:
    """Yield each finding, with its `step` and `seconds`. `device` is `cuda` or `cpu`."""
    with tempfile.TemporaryDirectory(prefix="polyhpc-check-") as folder, ExitStack() as children:
        step = partial(_step, Trial(device, Path(folder)))
        work, child = Work(partial(one_by_one, step), timeout_s=_STEP_LIMIT_S), None
        for name in names:
            note(f"checking {name}")
            began = time.monotonic()
            child = child or children.enter_context(closing(Supervisor(work)))
            report = child.run({0: pickle.dumps(name)}, cancelled=lambda: False)
            if report.fault:
                child = None  # An error ends its process, in which CUDA may be unusable.
                finding = {"passed": False, "found": report.fault.strip().partition("\n")[0]}
            else:
                finding = pickle.loads(report.results[0])
            yield {"step": name, "seconds": time.monotonic() - began} | finding


def _step(trial: Trial, name: str) -> Finding:
    try:
        return pkgutil.resolve_name(f"{__package__}.{STEPS[name]}")(trial)
    except ModuleNotFoundError as error:
        raise PolyhpcError(f"needs {error.name}, which is not installed") from None
    except PolyhpcError:
        raise
    except Exception:
        traceback.print_exc()  # A row has no room for a compiler's report.
        raise
