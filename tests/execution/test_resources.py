"""An entry's `resources`, in packs and without Ray. test_slots.py and test_ray.py have Ray's side."""

from pathlib import Path

import pytest
import torch
from helpers import run_inline, write
from played import dispatcher_for

from sweeps.execution.cluster import Cluster
from sweeps.execution.resources import check_demands

GIB = 2**30
COUNTS_THREADS = """
import os, threadpoolctl, torch

class D:
    def __init__(self, name=""): self.name = name
    def decision_function(self, X): return X[:, 0]
    def fit(self, X):
        pools = {pool["num_threads"] for pool in threadpoolctl.threadpool_info()}
        with open(self.name, "w") as file:
            print(torch.get_num_threads(), os.environ.get("OMP_NUM_THREADS"), *pools, file=file)
"""


@pytest.fixture(autouse=True)
def machine(monkeypatch):
    machine = Cluster([{"CPU": 4, "GPU": 0, "memory": 16 * GIB}])
    monkeypatch.setattr(Cluster, "this_machine", lambda: machine)


def study(*entries):
    return write("s.yaml", "datasets: wine\nseeds: 0\nmethods:\n  " + "\n  ".join(entries))


def test_the_cores_reach_torch_and_blas_and_no_other_entry():
    write("d.py", COUNTS_THREADS)
    both = study(
        "plain: {method: d.py:D, params: {name: plain}}",
        "wide: {method: d.py:D, params: {name: wide}, resources: {cpus: 3}}",
    )
    run_inline(both, no_report=True)
    assert set(Path("wide").read_text().split()) == {"3"}
    assert Path("plain").read_text().split()[0] == "1"
    assert torch.get_num_threads() == 1


def test_entries_of_different_resources_share_no_pack_and_gpus_decide_the_device():
    entries = study(
        "usual: {method: mcm, search: {lr: [0.1, 0.2]}}",
        "roomy: {method: mcm, search: {lr: [0.3, 0.4]}, resources: {cpus: 2, gpus: 1, memory_gb: 1.5}}",
        "on cpu: {method: mcm, params: {lr: 0.5}, resources: {gpus: 0}}",
        "lunar: {resources: {gpus: 0.25}}",
    )
    dispatcher, _, _ = dispatcher_for(entries, device="cuda")
    cluster, requests = Cluster([{"CPU": 4, "GPU": 1, "memory": 16 * GIB}]), {}
    for device in ("cpu", "cuda"):
        while dispatcher.has(device):
            pack = dispatcher.take(device, 1)
            name = max(fit.params["lr"] for fit in pack.fits) if pack.method.name == "mcm" else "lunar"
            requests[name] = cluster.request(pack)
    assert requests[0.2] == {"GPU": 0.5, "memory": GIB / 2}
    assert requests[0.4] == {"CPU": 2, "GPU": 1, "memory": 1.5 * GIB}
    assert requests[0.5] == {"CPU": 1, "memory": GIB / 2}
    assert requests["lunar"] == {"GPU": 0.25, "memory": GIB / 2}


def test_cores_are_not_asked_of_gpu_nodes_that_offer_none():
    dispatcher, _, _ = dispatcher_for(study("mcm: {resources: {cpus: 4, gpus: 1.5}}"), device="cuda")
    pack = dispatcher.take("cuda", 1)
    request = Cluster([{"CPU": 8}, {"GPU": 2, "memory": GIB}]).request(pack)
    assert (request, pack.threads) == ({"GPU": 2, "memory": GIB / 2}, 4)


@pytest.mark.parametrize(
    ("resources", "wanted", "offered"),
    [("cpus: 64", "64 CPU", "4 CPU"), ("memory_gb: 100", "100 GiB of memory", "16 GiB of memory")],
)
def test_more_than_the_machine_has_is_refused(mcm, resources, wanted, offered):
    status, _, line = mcm("run --executor inline", study("lof: {resources: {" + resources + "}}"))
    assert status == 2
    assert f"resources of lof ask for {wanted} on one machine, but the most on offer is {offered}." in line


def test_flags_for_ray_and_gpus_say_when_they_have_no_effect(mcm):
    said = mcm("run --executor inline --workers 2 --packs-per-gpu 3 --no-report", study("lof:")).err
    assert "--workers has no effect" in said
    assert "--packs-per-gpu has no effect" in said


def test_a_cluster_may_still_grow_and_gpus_without_one_are_said_to_have_no_effect():
    dispatcher, _, said = dispatcher_for(study("mcm: {resources: {cpus: 64, gpus: 1}}"))
    check_demands(dispatcher.demands(), Cluster.this_machine(), said.append, may_grow=True)
    assert "have no effect" in said[0]
    assert "wait for a larger machine" in said[1]
