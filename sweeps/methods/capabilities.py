"""What only some methods can do. A method takes a capability on by inheriting from it."""

from abc import ABC, abstractmethod
from collections.abc import Hashable, Sequence

from sweeps.fits import Fit
from sweeps.methods.base import Cost, Method, Outcome, Shape, Task
from sweeps.values import Params


class Stacking(ABC):
    """Trains fits of one shape together, as one computation.

    It may also resume: a task with `keeps_checkpoint` then gets a checkpoint in its outcome, which a longer
    fit of the same setting finds in its task's `start`.
    """

    @abstractmethod
    def stack_key(self, fit: Fit) -> Hashable:
        """Fits on one dataset with the same value go into the same packs."""

    @abstractmethod
    def lineage(self, fit: Fit) -> Hashable:
        """Fits with the same value come out of one training run, at different `epochs`."""

    @abstractmethod
    def stack_limit(self, params: Params, shape: Shape, device: str, n_bytes: int) -> int:
        """How many training runs one stack may hold in that much memory."""

    @abstractmethod
    def stacks(self, tasks: Sequence[Task], device: str) -> list[list[Task]]:
        """The tasks in the groups that train together. `train` gets one group at a time."""


def stacking_of(method: Method, fit: Fit) -> Stacking | None:
    """The method, if this fit may train together with others. A timing never does."""
    if isinstance(method, Stacking) and fit.measure != "latency":
        return method
    return None


class Timing(ABC):
    """Answers `measure: latency`."""

    @abstractmethod
    def time(self, task: Task, device: str) -> Outcome:
        """An outcome without scores, whose artifact holds `train_ms` and `test_ms`."""

    @abstractmethod
    def timing_cost(self, params: Params, shape: Shape) -> Cost | None: ...

    def has_room_to_time(self, params: Params, n_features: int, device: str) -> bool:
        """Whether a timing that was skipped for lack of memory would run now."""
        return False


class CaseStudies:
    """Answers `measure: interpretability`: `train` adds the arrays of the paper's figures to its outcomes."""


MEASURED_BY = {"latency": Timing, "interpretability": CaseStudies}


class PublishedSettings(ABC):
    """Comes with its authors' settings for each dataset, and with the study that searches for them."""

    tuning_study: str  # The built-in study that `start: tuned` draws on

    @abstractmethod
    def published_setting(self, dataset: str) -> Params:
        """Raises `InputError` for a dataset that the authors did not use."""
