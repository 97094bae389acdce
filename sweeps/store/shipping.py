"""The fits that come with the package: metrics and run records, and no scores."""

from importlib.resources import files
from pathlib import Path

import pandas as pd

from sweeps.store.store import Store

FOLDER = Path(str(files(__package__).joinpath("shipped")))  # Laid out as a store


def shipped_fits() -> pd.DataFrame:
    return Store(FOLDER).read().fits


def copy_shipped(store: Store) -> None:
    """File names hold a digest or a run's id, so they meet no others, and copying again changes nothing."""
    store.refuse_obstacles()
    for folder in ("artifacts", "fits", "runs"):
        for path in sorted(FOLDER.glob(f"{folder}/*")):
            store.location.write(f"{folder}/{path.name}", path.read_bytes())
