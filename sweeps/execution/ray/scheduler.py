"""The order in which waiting packs get a free worker."""

from typing import Any

from ray.tune.experiment import Trial
from ray.tune.schedulers import FIFOScheduler


class SparingScheduler(FIFOScheduler):
    """First come, first served, but passing over packs whose own worker is already starting.

    Tune gives a freed worker to the chosen trial, and kills the one that was starting for it. Where
    packs end more often than a worker takes to start, plain FIFO would never put a new node to use.
    This reads the controller's private state, which is one reason why Ray's version is pinned.
    """

    def choose_trial_to_run(self, tune_controller: Any) -> Trial | None:
        controller = tune_controller._tune_controller
        placed = controller._actor_manager._live_actors_to_ray_actors_resources
        waiting = [
            trial
            for trial in controller.get_trials()
            if trial.status == Trial.PENDING and controller._trial_to_actor.get(trial) not in placed
        ]
        for trial in waiting if controller._actor_cache.num_cached_objects else ():
            if controller._actor_cache.has_cached_object(trial.placement_group_factory):
                return trial
        return waiting[0] if waiting else None
