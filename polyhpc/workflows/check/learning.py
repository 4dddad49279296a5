"""The steps that train and explain on the device, and compare that with the CPU."""

import numpy as np
from numpy.typing import NDArray

from polyhpc.learn import runs
from polyhpc.learn.explain.attributions import read_attributions
from polyhpc.learn.explain.integrated_gradients import explain
from polyhpc.learn.settings import ExplainSettings, TrainSettings
from polyhpc.learn.training.train import train
from polyhpc.workflows.check.campaign import filled_store
from polyhpc.workflows.check.trial import Finding, Trial, compared, difference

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
    first, last = found[[0, -1]].tolist()
    text = f"loss {first:.3g} to {last:.3g} in {_EPOCHS} epochs"
    fell = {"passed": last < first, "found": text, "first_loss": first, "last_loss": last}
    return compared(fell, difference(found, losses("cpu", "model-on-cpu")), _TOLERANCE)


def check_explanation(trial: Trial) -> Finding:
    """Of the shipped model, so that it does not depend on the training."""
    store, output = filled_store(trial), trial.folder / "attributions.h5"

    def attributions(device: str) -> NDArray[np.float64]:
        settings = ExplainSettings.parse({"limit": _EXPLAINED_STRUCTURES, "device": device})
        explain("terfenol-d", store, output, settings)
        return np.vstack([one.attribution for one in read_attributions(output).structures])

    found = attributions(trial.device)
    done = {"passed": True, "found": f"attributions of {len(found)} grains", "grains": len(found)}
    return compared(done, difference(found, attributions("cpu")), _TOLERANCE)
