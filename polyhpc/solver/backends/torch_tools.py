"""What the methods' torch back ends share: the device, its memory, and the Fourier transforms.

A field is indexed [component, slot, x, y, z], and a *slot* holds one case of a batch.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from polyhpc.core.limits import available_bytes
from polyhpc.errors import InputError
from polyhpc.solver.physics import wave
from polyhpc.solver.physics.constants import Constants

# Far past any GPU's cache already; more would only leave more slots idle at the end of a stream.
BATCH_VOXELS = 32 * 64**3
MAX_SLOTS = 256
_SPACE = (-3, -2, -1)

Axes = tuple[Tensor, Tensor, Tensor]


def cuda_device() -> torch.device:
    """The GPU, or an error that says why there is none."""
    if not torch.cuda.is_available():
        cause = "sees no GPU" if torch.version.cuda else "was built without CUDA (see `make cuda`)"
        raise InputError(f"device cuda: this torch {cause}; use a GPU node, or device cpu.")
    return torch.device("cuda")


def gpu_count() -> int:
    cuda_device()
    return torch.cuda.device_count()


def slots_that_fit(bytes_per_slot: int, voxels: int, device: torch.device) -> int:
    """How many cases of this size a batch should hold."""
    if device.type == "cuda":
        torch.cuda.empty_cache()
        free_bytes, _ = torch.cuda.mem_get_info(device)
    else:
        free_bytes = available_bytes()
    fitting = int(0.8 * free_bytes) // bytes_per_slot
    return max(1, min(fitting, BATCH_VOXELS // voxels, MAX_SLOTS))


def fewer_slots(error: RuntimeError, slots: int, name: str, bytes_per_slot: int) -> int:
    """Half the slots, if `error` is a lack of memory. Any other error is raised again."""
    # cuFFT allocates for itself, and reports failure in its own words.
    if not isinstance(error, torch.OutOfMemoryError) and "CUFFT_ALLOC" not in str(error):
        raise error
    if slots == 1:
        raise InputError(
            f"{name}: takes {bytes_per_slot / 1e9:.1f} GB, which this GPU does not have free; "
            "solve it with device cpu on MPI ranks."
        ) from None
    return slots // 2


def fused(function: Callable[..., Any]) -> Callable[..., Any]:
    """The same function of tensors, compiled on its first call."""
    # A voxel's formula is longer than the default limit on one kernel.
    return torch.compile(function, options={"max_fusion_size": 512})


def spectral_axes(axes: Sequence[NDArray[np.float64]], tensor: Callable[[Any], Tensor]) -> Axes:
    """The tables of `wave.AxisEntry`, shaped to broadcast over the spectra of `convolve`."""
    xs, ys, zs = axes
    # Spectra are viewed as real, with real and imaginary parts side by side along z.
    halved = zs[:, : zs.shape[1] // 2 + 1].repeat(2, 1)
    return tensor(xs[:, :, None, None]), tensor(ys[:, :, None]), tensor(halved)


def convolve(field: Tensor, multiply: Callable[..., Tensor], axes: Axes, *arguments: Any) -> Tensor:
    """Transform a field, call `multiply(spectrum, axes, scale, *arguments)`, and transform back."""
    shape = field.shape[-3:]
    spectrum = torch.view_as_real(torch.fft.rfftn(field, dim=_SPACE).contiguous()).flatten(-2)
    del field
    spectrum = multiply(spectrum, axes, 1 / shape.numel(), *arguments)
    spectrum = torch.view_as_complex(spectrum.unflatten(-1, (-1, 2)))
    return torch.fft.irfftn(spectrum, shape, _SPACE, norm="forward").contiguous()


def mode(axes: Axes) -> wave.Mode:
    """Every wave vector at once."""
    x, y, z = (axis.unbind() for axis in axes)
    return wave.mode(x, y, z)  # type: ignore[arg-type]


@fused
def respond(spectrum: Tensor, axes: Axes, scale: float, constants: Tensor) -> Tensor:
    """For `convolve`: from m and the eigenstrain to the field and stress, as in `Response`."""
    rows: Any = spectrum.unbind()
    at, c = mode(axes), Constants(*constants.unbind())  # type: ignore[arg-type]
    field = wave.magnetic_field(rows[:3], at)
    if len(rows) == 8:
        return scale * torch.stack([*field, *wave.stress(rows[3:], at, c)])
    deviator, mean = wave.whole_stress(rows[3:8], rows[8], at, c)
    return scale * torch.stack([*field, *deviator, mean])


def volume_mean(density: Tensor) -> Tensor:
    """Over the voxels: each x-plane in the field's precision, and the rest in float64."""
    return density.mean((-2, -1)).double().mean(-1)
