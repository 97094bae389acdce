"""A real dispatcher with real plans and packs, for tests that play the workers themselves."""

from sweeps.data.sources import catalogue
from sweeps.execution.dispatcher import Dispatcher
from sweeps.execution.updates import Update
from sweeps.planning.designing import design_studies
from sweeps.planning.estimates import TimeModel
from sweeps.planning.planner import Hardware, Planner
from sweeps.store.schema import Delivery, Result
from sweeps.studies.request import Request


def dispatcher_for(*studies, device="cpu", **options):
    """It, the results that it has stored, and the lines that it has said."""
    results, stored, said = {}, [], []
    designs = design_studies(Request(list(studies), seeds=[0], **options))
    planner = Planner(designs, Hardware(device), results)
    methods = {arm.method.name: arm.method for design in designs for arm in design.arms}
    model = TimeModel(methods, catalogue(), device)
    dispatcher = Dispatcher(
        planner, results, model, lambda delivery: stored.extend(delivery.results), said.append
    )
    return dispatcher, stored, said


def update_of(pack, fails=lambda fit: False):
    facts = {"method": pack.method.name, "dataset": pack.dataset, "fit_seconds": 1, "score_seconds": 0}
    rows = [
        Result(key=fit.key, status="failed" if fails(fit) else "ok", error="boom", auc_pr=0.5, **facts)
        for fit in pack.fits
    ]
    return Update(Delivery(rows))


def play(dispatcher, pack, gpu=None, fails=lambda fit: False):
    dispatcher.receive(pack, update_of(pack, fails), gpu)
    dispatcher.finish(pack, gpu)
