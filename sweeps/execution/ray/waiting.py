"""Ends a run to which Ray supplies no worker, but not while machines are starting for it."""

from collections.abc import Callable
from time import monotonic

import ray
from ray.autoscaler.v2.sdk import get_cluster_status

from mcm.errors import InputError
from sweeps.execution.cluster import in_words
from sweeps.execution.ray.slots import Slots

_LOOK_SECONDS = 2  # Between questions to the autoscaler
_MOST_FAILED_STARTS = 3  # In a row, and over at least these seconds, in which sound machines can start too
_FAILED_START_SECONDS = 30
_MOST_REASON_CHARACTERS = 2_000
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
        self._start_failure: str | None = None  # Ray's reason for the latest
        self.restart()

    def restart(self) -> None:
        self._idle_since = self._looked_at = self._last_hope = monotonic()
        self._failed_starts: list[float] = []  # Their times, since anything last trained

    def note_failed_start(self, reason: str) -> None:
        if self._start_failure is None:
            self._say(f"Warning: A worker could not start. Ray says: {reason.splitlines()[-1]}")
        self._start_failure = reason[-_MOST_REASON_CHARACTERS:]
        self._failed_starts.append(monotonic())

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
        if now - self._last_hope > self._wait_seconds or self._starts_keep_failing(now):
            raise InputError(self._complaint(now - self._idle_since))

    def _starts_keep_failing(self, now: float) -> bool:
        failures = self._failed_starts
        return len(failures) >= _MOST_FAILED_STARTS and now - failures[0] > _FAILED_START_SECONDS

    def _complaint(self, seconds: float) -> str:
        if self._failed_starts:
            return (
                "No worker can start. Finished fits are stored. Check that every machine has this Python and "
                f"the libraries of mcm-sweeps, and run the command again. Ray says:\n{self._start_failure}"
            )
        slots = [slot for slot in self._slots.by_trial.values() if slot.pack]
        kinds = sorted({"GPU" if slot.device == "cuda" else "CPU" for slot in slots})
        wanted = f" A pack waits for {in_words(slots[0].request)} on one machine." if slots else ""
        other_device = "cpu" if "GPU" in kinds else "cuda"
        return (
            f"Ray supplied no {' or '.join(kinds) or 'worker'} in {seconds:.0f} s.{wanted} Finished fits are "
            f"stored. Add workers, check the cloud quota, raise --wait, or use --device {other_device}."
        )
