"""The steps that train and explain on the device, and compare that with the CPU."""

import numpy as np
from numpy.typing import NDArray

from polyhpc.learn import runs
from polyhpc.learn.explain.attributions import read_attributions
from polyhpc.learn.explain.integrated_gradients import explain
from polyhpc.learn.settings import ExplainSettings, TrainSettings
from polyhpc.learn.training.train import train
from polyhpc.workflows.check.campaign import filled_store
from polyhpc.workflows.check.trial import Finding, Trial

# Few enough that the two devices' rounding does not grow.
_EPOCHS = 5
_EXPLAINED_STRUCTURES = 4
_TOLERANCE = 0.01


def check_training(trial: Trial) -> Finding:
    """The loss must fall, and follow that of the same training on the CPU."""
    store = filled_store(trial)

    def losses(device: str, name: str) -> NDArray[np.float64]:
        settings = TrainSettings.parse({"epochs": _EPOCHS, "intervals": False, "device": device})
        train(store, trial.folder / name, settings, quiet=True)
        return runs.read_history(trial.folder / name)["train_loss"].to_numpy()

    found = losses(trial.device, "model")
    error = _difference(found, losses("cpu", "model-on-cpu"))
    return Finding(
        bool(error <= _TOLERANCE and found[-1] < found[0]),
        f"loss {found[0]:.3g} to {found[-1]:.3g} in {_EPOCHS} epochs; "
        f"{error:.3%} from the CPU (limit {_TOLERANCE:.1%})",
        {"first_loss": float(found[0]), "last_loss": float(found[-1]), "error": error},
    )


def check_explanation(trial: Trial) -> Finding:
    """Of the shipped model, so that it does not depend on the training."""
    store, output = filled_store(trial), trial.folder / "attributions.h5"

    def attributions(device: str) -> NDArray[np.float64]:
        settings = ExplainSettings.parse({"limit": _EXPLAINED_STRUCTURES, "device": device})
        explain("terfenol-d", store, output, settings)
        return np.vstack([one.attribution for one in read_attributions(output).structures])

    found = attributions(trial.device)
    error = _difference(found, attributions("cpu"))
    return Finding(
        error <= _TOLERANCE,
        f"attributions of {len(found)} grains; {error:.3%} from the CPU (limit {_TOLERANCE:.1%})",
        {"grains": len(found), "error": error},
    )


def _difference(found: NDArray[np.float64], expected: NDArray[np.float64]) -> float:
    return float(np.abs(found - expected).max() / np.abs(expected).max())
