"""The fits that a run knows it needs, and stand-ins for those that must wait for results."""

from dataclasses import dataclass, field

from sweeps.fits import Fit
from sweeps.store.records import StudyRecord
from sweeps.studies.schema import Resources


@dataclass
class Plan:
    studies: list[StudyRecord] = field(default_factory=list)
    fits: dict[str, Fit] = field(default_factory=dict)  # In the order in which they became known
    later: dict[str, dict[int, list[Fit]]] = field(default_factory=dict)  # By study and cell
    stages_after: dict[str, int] = field(default_factory=dict)  # By key: stages that wait for it in turn
    entries: dict[str, str] = field(default_factory=dict)  # By key: the label of the entry that asked first
    resources: dict[str, Resources] = field(default_factory=dict)  # By key, where an entry asks for any
    # For successive halving: the fits that a longer one may carry on from, and which from which.
    resumable: set[str] = field(default_factory=set)
    follows: dict[str, str] = field(default_factory=dict)
    # These are not trained. Their scores come from those of the fits in their parameter `members`.
    ensembles: dict[str, Fit] = field(default_factory=dict)
    blends: dict[str, Fit] = field(default_factory=dict)  # Of searches, by each rule that blends
    needed_blends: set[str] = field(default_factory=set)  # The others only serve to compare the rules.

    def waiting(self, study: str | None = None) -> list[Fit]:
        studies = self.later.values() if study is None else [self.later[study]]
        return [fit for cells in studies for fits in cells.values() for fit in fits]
