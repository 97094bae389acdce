"""Ends a run to which Ray supplies no worker, but not while machines are starting for it."""

from collections.abc import Callable
from time import monotonic

import ray
from ray.autoscaler.v2.sdk import get_cluster_status

from mcm.errors import InputError
from sweeps.execution.cluster import in_words
from sweeps.execution.ray.slots import Slots

_LOOK_SECONDS = 2  # Between questions to the autoscaler
_MOST_LAUNCH_SECONDS = 3_600  # A machine whose setup fails is replaced without end.


def n_nodes_launching() -> int:
    """Machines that the cloud has granted and that are being set up.

    Mere requests do not count, since the autoscaler repeats one that a quota refuses for ever.
    """
    return len(get_cluster_status(ray.get_runtime_context().gcs_address).pending_nodes)


class Deadline:
    def __init__(self, slots: Slots, wait_seconds: float, say: Callable[[str], None]) -> None:
        self._slots = slots
        self._wait_seconds = wait_seconds
        self._say = say
        self._has_told = False
        self.restart()

    def restart(self) -> None:
        self._idle_since = self._looked_at = self._last_hope = monotonic()

    def check(self) -> None:
        """Raise `InputError` once nothing has trained or been launched for too long."""
        if self._slots.any_training:
            self.restart()
            return
        now = monotonic()
        if now - self._looked_at < _LOOK_SECONDS:
            return
        self._looked_at = now
        if now - self._idle_since < _MOST_LAUNCH_SECONDS and n_nodes_launching():
            self._last_hope = now
            if not self._has_told:
                self._say("Machines are starting. The time until they are ready does not count for --wait.")
            self._has_told = True
        if now - self._last_hope > self._wait_seconds:
            raise InputError(self._complaint(now - self._idle_since))

    def _complaint(self, seconds: float) -> str:
        slots = [slot for slot in self._slots.by_trial.values() if slot.pack]
        kinds = sorted({"GPU" if slot.device == "cuda" else "CPU" for slot in slots})
        wanted = f" A pack waits for {in_words(slots[0].request)} on one machine." if slots else ""
        return (
            f"Ray supplied no {' or '.join(kinds) or 'worker'} in {seconds:.0f} s.{wanted} Finished fits are "
            "stored. Add workers, check the cloud quota, raise --wait, or use --device cpu."
        )
