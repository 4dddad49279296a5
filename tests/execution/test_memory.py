"""Whose memory decides whether a campaign can run."""

import pytest

from polyhpc.core.limits import cgroup_limits_bytes
from polyhpc.errors import InputError
from polyhpc.structure.generator import generate
from polyhpc.workflows.campaign.config import Campaign
from polyhpc.workflows.campaign.plan import plan
from tests.campaign.campaigns import write_campaign


@pytest.mark.parametrize(
    ("groups", "files", "limits"),
    [
        (
            "0::/slurm/job_7/step_0",
            {
                "slurm/job_7/step_0/memory.max": "max",
                "slurm/job_7/memory.max": 300,
                "slurm/job_8/memory.max": 1,
                "slurm/memory.max": 900,
            },
            [300, 900],
        ),
        (
            "5:cpu,cpuacct:/other\n4:memory:/user/job:7\n0::/",
            {
                "memory/user/job:7/memory.limit_in_bytes": 500,
                "memory/user/memory.limit_in_bytes": 200,
                "memory/other/memory.limit_in_bytes": 1,
            },
            [500, 200],
        ),
        ("4:memory:/docker/abc", {"memory/memory.limit_in_bytes": 700}, [700]),
    ],
    ids=["version 2", "version 1", "container"],
)
def test_the_limits_of_our_own_cgroup_and_its_ancestors_count(groups, files, limits, tmp_path):
    assert cgroup_limits_bytes(tmp_path) == []
    written = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
    for name, text in (written | {"proc/self/cgroup": groups}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{text}\n")
    assert cgroup_limits_bytes(tmp_path) == limits


def test_the_memory_of_a_job_decides_and_not_that_of_the_login_node(tmp_path, monkeypatch):
    monkeypatch.setenv("SLURM_MEM_PER_NODE", "1000")  # In MiB: as for a driver in a small job.

    def planned(**cluster):
        structures = {"generate": {"count": 2, "grid": 512}}
        config = write_campaign(tmp_path, structures=structures, cluster=cluster)
        return plan(Campaign.from_yaml(config))

    assert planned(kind="slurm", memory="64GiB").checked_cluster().is_batch
    assert (
        planned(kind="slurm", job_extra_directives="--mem-per-cpu=64G").checked_cluster().is_batch
    )
    with pytest.raises(InputError, match=r"solves 8 such case.*has 64GiB; raise cluster\.memory"):
        planned(kind="slurm", memory="64GiB", cores=8).checked_cluster()
    with pytest.raises(InputError, match=r"a rank here has 1\.0 GB"):
        planned(kind="local").checked_cluster()
    with pytest.raises(InputError, match=r"1\.0 GB is free here"):
        generate(planned(kind="slurm").campaign.structures.generate)
