"""Ways to get packs trained."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Protocol

if TYPE_CHECKING:
    from sweeps.data.sources import Dataset
    from sweeps.planning.packing import Pack
    from sweeps.store.schema import Delivery

LoadDataset = Callable[[str], "Dataset"]
Deliver = Callable[["Delivery"], None]


class Executor(Protocol):
    def workers(self) -> dict[str, int]:
        """How many packs can run at once on "cpu" and on "cuda"."""

    def run(self, packs: "list[Pack]", load: LoadDataset, deliver: Deliver) -> None:
        """Train the packs. Fits of a pack whose worker keeps dying are never delivered."""
