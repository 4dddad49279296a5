"""The processes that share a training or an explanation, under torchrun or srun."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import torch
import torch.distributed as dist

from polyhpc.core.srun import typed_in_srun_shell
from polyhpc.core.streams import stdout_to_stderr
from polyhpc.errors import InputError


@dataclass(frozen=True)
class ProcessGroup:
    """This process's device, and its place among the `size` processes (ranks) of a job."""

    device: torch.device
    rank: int = 0
    size: int = 1
    launched: bool = False
    """Whether torch.distributed is initialised. It may be with a single rank."""
    for_tensors: Any = None
    """The torch.distributed group that adds up tensors. Python objects go through gloo."""

    @property
    def leads(self) -> bool:
        """Whether this is rank 0, which writes the files and prints the results."""
        return self.rank == 0

    def sum(self, values: torch.Tensor) -> torch.Tensor:
        """Add up `values` over the ranks, in place. Every rank must call this."""
        if self.launched:
            dist.all_reduce(values, group=self.for_tensors)
        return values

    def all_values(self, value: Any) -> list[Any]:
        """Return each rank's `value`, in order of rank. Every rank must call this."""
        values = [value] * self.size
        if self.launched:
            dist.all_gather_object(values, value)
        return values


def alone(device: str, local_rank: int = 0) -> ProcessGroup:
    """Return a group of this process only.

    Args:
        device: `cpu`, `cuda`, or `auto` for a GPU where there is one.
        local_rank: The process's number on its node, which selects a GPU.
    """
    if device == "cuda" and not torch.cuda.is_available():
        raise InputError("device: cuda was asked for, and torch finds no GPU; use cpu.")
    if device == "cpu" or not torch.cuda.is_available():
        return ProcessGroup(torch.device("cpu"))
    # Slurm may show each task its own GPU alone.
    return ProcessGroup(torch.device("cuda", local_rank % torch.cuda.device_count()))


def tensor_backend(gpus: Sequence[str | None]) -> str:
    """`nccl` or `gloo`, from the UUID of each rank's GPU, or None for a rank on the CPU."""
    # NCCL refuses two ranks on one GPU.
    return "nccl" if all(gpus) and len(set(gpus)) == len(gpus) else "gloo"


@contextmanager
def launched_ranks(device: str, output: Path) -> Iterator[ProcessGroup]:
    """Join the other processes that torchrun or srun started. Without a launcher, work alone.

    Args:
        device: `cpu`, `cuda` or `auto`.
        output: The path that the command writes. Under srun, the ranks find each other through a
            temporary file beside it.
    """
    env = os.environ
    if "OMP_NUM_THREADS" not in env:
        # The tensors are too small to gain from threads, and idle threads slow a busy node.
        torch.set_num_threads(1)
    if {"RANK", "WORLD_SIZE", "MASTER_ADDR"} <= env.keys():
        rank, size, local_rank = env["RANK"], env["WORLD_SIZE"], env.get("LOCAL_RANK", "0")
        meeting = None
    # SLURM_NTASKS is also set in a batch script, where no other task would ever join.
    elif int(env.get("SLURM_STEP_NUM_TASKS", 1)) > 1 and not typed_in_srun_shell():
        rank, size = env["SLURM_PROCID"], env["SLURM_STEP_NUM_TASKS"]
        local_rank = env["SLURM_LOCALID"]
        step = f"{env['SLURM_JOB_ID']}.{env['SLURM_STEP_ID']}.{env.get('SLURM_RESTART_COUNT', 0)}"
        output.absolute().parent.mkdir(parents=True, exist_ok=True)
        meeting = str(output.absolute().with_name(f".ranks-{step}"))
    else:
        yield alone(device)
        return

    chosen, gpu = alone(device, int(local_rank)).device, None
    if chosen.type == "cuda":
        torch.cuda.set_device(chosen)
        gpu = str(torch.cuda.get_device_properties(chosen).uuid)
    ranks = ProcessGroup(chosen, int(rank), int(size), launched=True)
    # Gloo prints connection messages on standard output, which is kept for results.
    with stdout_to_stderr():
        store = dist.FileStore(meeting, ranks.size) if meeting else None
        dist.init_process_group("gloo", store=store, rank=ranks.rank, world_size=ranks.size)
        for_tensors = dist.new_group(backend=tensor_backend(ranks.all_values(gpu)))
    try:
        yield replace(ranks, for_tensors=for_tensors)
        if meeting:
            # NCCL reads the file for as long as its group lives, so that group ends first.
            dist.barrier()
            dist.destroy_process_group(for_tensors)
            # torch's own clean-up has a race that can leave the file behind, so remove it here,
            # between barriers.
            dist.barrier()
            if ranks.leads:
                Path(meeting).unlink()
            dist.barrier()
    finally:
        dist.destroy_process_group()
