"""Holds what a study's entries ask for against what the machines have, before anything trains."""

from collections.abc import Callable, Iterable

from mcm.errors import InputError
from sweeps.execution.cluster import Cluster, in_words
from sweeps.planning.packing import Demand


def check_demands(
    demands: Iterable[Demand], cluster: Cluster, say: Callable[[str], None], *, may_grow: bool
) -> None:
    """Refuse a demand that no machine can meet, and tell of one that has no effect.

    Args:
        demands: Of the entries that have fits to train.
        cluster: The machines as they are now.
        say: Takes a line for the user.
        may_grow: Whether a larger machine may still join. The run then waits for it.
    """
    for entry, device, resources in demands:
        if resources.gpus and device == "cpu":
            say(f"The gpus in the resources of {entry} have no effect, since this run trains on CPUs.")
        wanted = cluster.stated_request(resources, device)
        if cluster.has_node_for(wanted):
            continue
        largest = {name: cluster.largest(name) for name in wanted}
        problem = (
            f"The resources of {entry} ask for {in_words(wanted)} on one machine, "
            f"but the most on offer is {in_words(largest)}."
        )
        if not may_grow:
            raise InputError(f"{problem} Lower them in the study.")
        say(f"{problem} Its fits wait for a larger machine (--wait).")
