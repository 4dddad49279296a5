"""One run of `polyhpc demo`, and the manual's Python examples on what it leaves."""

import json
import re

import pandas as pd
import pytest

import polyhpc as api
from polyhpc.store.resume import resume
from polyhpc.workflows.campaign.config import Campaign
from tests.support import LOOPBACK, ROOT, command, polyhpc

PYTHON_BLOCK = re.compile(r"^```python\n(.*?)^```", re.MULTILINE | re.DOTALL)
PAGES = [
    page
    for page in (ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md")))
    if PYTHON_BLOCK.search(page.read_text())
]


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    """The folder that it was run in, and what it printed."""
    folder = tmp_path_factory.mktemp("demo") / """a "lab's" $HOME: #1"""
    folder.mkdir()
    return folder, polyhpc("demo", launcher=LOOPBACK, cwd=folder).stdout


def run_examples(page):
    names = {}
    for block in PYTHON_BLOCK.findall(page.read_text()):
        exec(compile(block, page.name, "exec"), names)
    return names


def test_it_ends_with_the_error_a_baseline_and_its_files(demo):
    folder, printed = demo[0] / "polyhpc-demo", demo[1]
    metrics = json.loads((folder / "model" / "metrics.json").read_text())
    model, median = metrics["test_mare"], metrics["baselines"]["median"]["test_mare"]
    assert model < median / 5
    assert f"{model:.2%}" in printed and f"{median:.2%}" in printed
    for name in ("demo.yaml", "store", "model/attributions.h5", "report.html"):
        assert (folder / name).exists() and str(folder / name) in printed
    assert printed.endswith("report.html\n")


def test_it_leaves_the_campaign_of_configs_complete(demo):
    left = Campaign.from_yaml(demo[0] / "polyhpc-demo" / "demo.yaml")
    shipped, own = Campaign.from_yaml(ROOT / "configs" / "demo.yaml"), {"store", "cluster"}
    assert left.model_dump(exclude=own) == shipped.model_dump(exclude=own)
    assert len(resume(left.store).done) == 120


def test_it_overwrites_nothing_that_it_did_not_make(tmp_path):
    (tmp_path / "model").mkdir()
    assert "would overwrite" in command("demo", tmp_path, status=2).stderr
    assert [path.name for path in tmp_path.iterdir()] == ["model"]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_manuals_python_examples(demo, page, monkeypatch):
    monkeypatch.chdir(demo[0])
    names = run_examples(page)
    if page.name == "python.md":
        predicted = names["predicted"]
        assert list(predicted["lambda_eff"]) == pytest.approx(list(predicted["simulated"]), rel=0.1)
        assert len(names["dataset"]) == 120
    if page.name == "store.md":
        store = api.open_store("polyhpc-demo/store")
        by_name = {case["name"]: case for case in names["cases"].values()}
        labels = [pd.DataFrame(by_name[name]["labels"]) for name in store.structures.index]
        assert list(pd.concat(labels)["lambda_eff"]) == list(store.all_labels["lambda_eff"])
        name = store.structures.index[7]
        assert (by_name[name]["grain_ids"] == store.microstructure(name).grain_ids).all()
        assert (by_name[name]["pairs"] == store.graphs([name])[name].edges).all()


def test_the_api_gives_the_campaigns_structures_and_labels(demo):
    store = api.open_store(demo[0] / "polyhpc-demo" / "store")
    structure = api.generate(seed=1, index=3, grid=16, grains=(12, 60), texture="mixed")
    stored = store.labels[store.labels["structure"] == structure.name]
    simulated = api.simulate(structure, cell_nm=2)
    assert list(simulated["lambda_eff"]) == pytest.approx(list(stored["lambda_eff"]), rel=1e-5)
    assert simulated["grain_lambda"][4] == pytest.approx(store.grain_lambda(stored)[4], abs=1e-8)
