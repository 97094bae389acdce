"""The Tune callback through which every result reaches the driver."""

import time
from typing import Any

from ray import tune
from ray.tune.experiment import Trial

from mcm.errors import InputError
from sweeps.execution.executor import Deliver


class Collector(tune.Callback):
    def __init__(self, deliver: Deliver, wait_seconds: float) -> None:
        self._deliver, self._wait_seconds = deliver, wait_seconds
        self._last_busy = time.monotonic()
        self.fault: Exception | None = None  # Kept, because Tune wraps or swallows what a callback raises.

    def __getstate__(self) -> dict[str, Any]:
        return {}  # Tune pickles its callbacks, but calls only the original.

    def on_trial_result(
        self, iteration: int, trials: list[Trial], trial: Trial, result: dict[str, Any], **info: Any
    ) -> None:
        # Popped, or Tune would keep every score vector.
        if (delivery := result.pop("delivery", None)) is not None:
            self._last_busy = time.monotonic()
            try:
                self._deliver(delivery)
            except Exception as error:
                self.fault = error

    def on_step_end(self, iteration: int, trials: list[Trial], **info: Any) -> None:
        if any(trial.status == Trial.RUNNING for trial in trials):
            self._last_busy = time.monotonic()
        elif time.monotonic() - self._last_busy > self._wait_seconds:
            waiting: list[Any] = [
                trial.placement_group_factory for trial in trials if trial.status == Trial.PENDING
            ]
            wanted = sorted({name for request in waiting for name in request.required_resources})
            self.fault = InputError(
                f"Ray supplied no {' or '.join(wanted) or 'worker'} in {self._wait_seconds:g} s. "
                "Finished fits are "
                "stored. Add workers, check the cloud quota, raise --wait, or use --device cpu."
            )
        if self.fault is not None:
            raise self.fault
