"""What packs ask of Ray, and when they go out, on clusters that are only described."""

import threading
from queue import SimpleQueue

import pytest
from helpers import write
from played import dispatcher_for, update_of

from mcm import InputError
from sweeps.execution.cluster import Cluster
from sweeps.execution.ray import waiting
from sweeps.execution.ray.slots import Slots
from sweeps.execution.ray.trial import batched
from sweeps.execution.updates import GpuFault, Update
from sweeps.store.schema import Delivery
from sweeps.studies.request import Request

SMALL = ["wine", "wbc", "glass", "pima", "breastw", "cardio", "thyroid", "satellite"]
ONE_SETTING = {"lr": [0.1], "diversity_weight": [1]}
TAKEN = GpuFault("CUDA error: CUDA-capable device(s) is/are busy or unavailable", "")


def slots_on(node, dispatcher, **flags):
    slots = Slots(dispatcher, Request(["tuning"], **flags))
    slots.see(Cluster([node | {"memory": 2**40}]))
    return slots


def fill(slots, prefix="trial "):
    opened = []
    while slot := slots.open(f"{prefix}{len(opened)}"):
        opened.append(slot)
    return opened


@pytest.mark.parametrize(
    ("packs_per_gpu", "shares"), [(None, [0.5] * 2), (1, [1]), (3, [0.3333] * 3), (6, [0.1666] * 6)]
)
def test_packs_per_gpu_says_how_many_share_a_card(packs_per_gpu, shares):
    dispatcher, _, _ = dispatcher_for("tuning", datasets=SMALL, device="cuda")
    slots = slots_on({"GPU": 1}, dispatcher, packs_per_gpu=packs_per_gpu)
    assert [slot.request["GPU"] for slot in fill(slots)] == shares


def test_the_two_longest_packs_get_a_card_each_and_short_ones_share_the_third():
    datasets = ["census", "fraud", *SMALL]
    settings = ONE_SETTING | {"epochs": [2_000]}
    dispatcher, _, _ = dispatcher_for("tuning", datasets=datasets, device="cuda", overrides=settings)
    opened = fill(slots_on({"GPU": 3}, dispatcher))
    assert [slot.pack.dataset for slot in opened[:2]] == ["census", "fraud"]
    assert [slot.request["GPU"] for slot in opened] == [1, 1, 0.5, 0.5]


def test_long_packs_share_cards_while_there_is_work_for_all_of_them():
    dispatcher, _, _ = dispatcher_for("tuning", datasets=["census"], device="cuda")
    opened = fill(slots_on({"GPU": 2}, dispatcher))
    assert min(slot.pack.seconds for slot in opened) > 30
    assert [slot.request["GPU"] for slot in opened] == [0.5] * 4


def test_a_card_that_admits_one_process_ends_all_sharing_and_costs_no_try():
    dispatcher, stored, said = dispatcher_for("tuning", datasets=SMALL, device="cuda")
    slots = slots_on({"GPU": 1}, dispatcher)
    first, second = (slot.pack for slot in fill(slots))
    slots.receive("trial 1", Update(gpu_fault=TAKEN))
    slots.close("trial 1", "RuntimeError")
    assert not fill(slots)  # Half a card is free, which is of no use now.
    slots.receive("trial 0", update_of(first))
    slots.close("trial 0", None)
    (again,) = fill(slots)
    assert (again.pack, again.request["GPU"]) == (second, 1)
    assert (len(stored), len(said)) == (len(first.fits), 1)


def test_packs_of_several_cores_fill_a_machine_sooner():
    study = "datasets: [wine, wbc, glass, pima]\nmethods: {lof: {resources: {cpus: 4}}}"
    dispatcher, _, _ = dispatcher_for(write("s.yaml", study))
    assert [slot.request["CPU"] for slot in fill(slots_on({"CPU": 8}, dispatcher))] == [4, 4]


@pytest.mark.parametrize(
    ("cores", "flags", "n_trials"),
    [(8, {}, 8), (8, {"workers": 3}, 3), (0, {"address": "auto"}, 64), (100, {"address": "auto"}, 200)],
)
def test_an_autoscaler_sees_enough_waiting_packs_to_double_the_cluster(cores, flags, n_trials):
    dispatcher, _, _ = dispatcher_for("tuning", datasets=SMALL, overrides={"epochs": [20_000]})
    assert len(fill(slots_on({"CPU": cores}, dispatcher, **flags))) == n_trials


@pytest.mark.parametrize(
    ("launch_seconds", "gives_up_after"), [(0, 910), (2_000, 2_910), (float("inf"), 4_500)]
)
def test_the_wait_for_a_worker_does_not_run_while_machines_start(monkeypatch, launch_seconds, gives_up_after):
    dispatcher, _, said = dispatcher_for("tuning", datasets=["wine"], device="cuda")
    slots = slots_on({}, dispatcher, address="auto")
    fill(slots)
    now = 0
    monkeypatch.setattr(waiting, "monotonic", lambda: now)
    monkeypatch.setattr(waiting, "n_nodes_launching", lambda: int(now <= launch_seconds))
    deadline = waiting.Deadline(slots, 900, said.append)
    with pytest.raises(InputError, match=r"supplied no GPU .* waits for 0\.5 GPU and 0\.5 GiB of memory"):
        for now in range(10, 10_000, 10):  # noqa: B007 (the patched clock reads it)
            deadline.check()
    assert now == gives_up_after
    assert len(said) == (1 if launch_seconds else 0)


def finished(name):
    return Update(Delivery([name]))


def test_results_share_a_report_but_the_last_waits_for_nothing():
    updates = iter([finished("a"), Update(), finished("b"), Update(gpu_fault=TAKEN)])
    (report,) = batched(updates, threading.TIMEOUT_MAX / 2)
    assert (report.delivery.results, report.gpu_fault) == (["a", "b"], TAKEN)


def test_a_result_is_reported_while_the_next_fit_trains_and_an_error_follows_it():
    reported = SimpleQueue()

    def training():
        yield finished("a")
        yield finished(reported.get(timeout=180))
        raise KeyError("broken")

    reports = batched(training(), 0)
    assert next(reports).delivery.results == ["a"]
    reported.put("b")
    assert next(reports).delivery.results == ["b"]
    with pytest.raises(KeyError):
        next(reports)
