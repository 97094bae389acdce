"""The `report:` block of a study file."""

from sweeps.studies.strict import Strict


class Report(Strict):
    """What a study reports beyond the tables that every study gets."""
