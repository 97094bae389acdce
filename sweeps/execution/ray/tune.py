"""Trains packs as the trials of one Tuner. Data goes out as Ray objects; results return in reports."""

import io
import re
import tempfile
from collections.abc import Callable
from contextlib import AbstractContextManager, redirect_stdout
from typing import Any

from ray import tune
from ray.air.execution._internal.actor_manager import RayActorManager
from ray.exceptions import RayActorError, RayError, RayTaskError
from ray.tune.experiment import Trial

from mcm.errors import InputError
from sweeps.data.sources import Dataset
from sweeps.execution.cluster import RESOURCE_OF, Cluster
from sweeps.execution.dispatcher import Dispatcher
from sweeps.execution.process_settings import replaced
from sweeps.execution.ray.hooks import Collector, Feeder, NewestFirst
from sweeps.execution.ray.slots import Slots
from sweeps.execution.ray.trial import train_pack
from sweeps.execution.ray.waiting import Deadline
from sweeps.execution.resources import check_demands
from sweeps.store.location import Location
from sweeps.studies.request import Request


def run_on_ray(
    dispatcher: Dispatcher,
    load: Callable[[str], Dataset],
    request: Request,
    location: Location,
    run_id: str,
    say: Callable[[str], None],
) -> None:
    """Train all that the dispatcher has. Ray must be connected.

    Args:
        dispatcher: Hands out the packs, and takes in their results.
        load: Gives the dataset of a name.
        request: Has the limits on workers and time, and the user's callbacks.
        location: The store, in whose folder `tune` those callbacks write.
        run_id: Names their folder there.
        say: Takes a line for the user.
    """
    cluster = Cluster.now()
    for device, resource in RESOURCE_OF.items():
        if dispatcher.has(device) and not cluster.total(resource):
            if not request.address:
                raise InputError(f"Ray has no {resource}. Try --executor inline.")
            say(f"The cluster has no {resource} yet. Waiting up to {request.wait:g} s for one (--wait).")
    check_demands(dispatcher.demands(), cluster, say, may_grow=bool(request.address))
    slots = Slots(dispatcher, request)
    feeder = Feeder(dispatcher, slots, load, request.timeout)
    collector = Collector(slots, Deadline(slots, request.wait, say))
    with (
        tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch,
        redirect_stdout(io.StringIO()),  # Tune prints a banner even at verbose=0.
        _every_loss_as_a_dead_worker(),
    ):
        tuner = tune.Tuner(
            tune.with_resources(train_pack, lambda config: tune.PlacementGroupFactory([config["resources"]])),
            tune_config=tune.TuneConfig(
                search_alg=feeder,
                scheduler=NewestFirst(dispatcher),
                num_samples=-1,
                reuse_actors=True,
                trial_name_creator=_trial_name,
                trial_dirname_creator=_trial_name,
            ),
            run_config=tune.RunConfig(
                name=run_id,
                storage_path=location.folder_for_others("tune") if request.callbacks else scratch,
                verbose=0,
                callbacks=[collector, *request.callbacks],
            ),
        )
        try:
            tuner.fit()
        except Exception:
            if collector.fault is None:
                raise
    if collector.fault is not None:
        raise collector.fault


def _every_loss_as_a_dead_worker() -> AbstractContextManager[None]:
    """Tune ends the whole experiment at any error of Ray's but a dead worker and a trial's own exception.

    One such error comes when a node dies before a large report has been fetched from it.
    """
    handle = RayActorManager._actor_task_failed

    def handle_any(manager: RayActorManager, tracked_actor_task: Any, exception: Exception) -> None:
        if isinstance(exception, RayError) and not isinstance(exception, RayActorError | RayTaskError):
            exception = RayActorError(error_msg=str(exception))
        handle(manager, tracked_actor_task, exception)

    return replaced(RayActorManager, "_actor_task_failed", handle_any)


def _trial_name(trial: Trial) -> str:
    name = f"{trial.config['method']:.40}_{trial.config['dataset']:.40}_{trial.trial_id}"
    return re.sub(r"[^\w.-]+", "-", name)
