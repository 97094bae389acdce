"""The catalogue of OddBench: 790 real tables, each with a split of its own.

They are part of MacrOData, by Ding, Klüttermann, Wen, Chen and Akoglu (arXiv 2602.09329), and are downloaded
from the makers' repository.
"""

import csv
from functools import cache
from importlib.resources import files

from sweeps.data.sources import RemoteFile, Source

SUITES = ("oddbench", "oddbench-100")
_ADDRESS = (
    "https://raw.githubusercontent.com/psorus/Outformer/99aebce03692d1a21a4e9ccaac097fe2cc73eceb"
    "/benchmarks/oddbench/"
)
# For the 31 largest, whose counts are not on record. These serve only the estimates of a dry run.
_GUESSED_COUNTS = {"train_rows": "250000", "test_rows": "300000", "features": "20", "anomalies": "50000"}


@cache
def catalogue() -> dict[str, Source]:
    lines = files("sweeps.data").joinpath("oddbench.csv").read_text("utf-8").splitlines()
    return {row["dataset"]: _source(row) for row in csv.DictReader(lines)}


def named(name: str) -> list[Source]:
    """The datasets that a suite or a name stands for, in any case."""
    wanted = name.lower()
    return [source for source in catalogue().values() if wanted in (source.name.lower(), *source.suites)]


def _source(row: dict[str, str]) -> Source:
    # The hundred are known by their values, like a user's file, so a copy of one shares its stored fits.
    file_name, content_hash = f"{row['dataset']}.npz", row["content_hash"]
    file = RemoteFile(
        f"oddbench/{file_name}", _ADDRESS + file_name, row["sha256"], row["git_blob_sha1"], content_hash
    )
    counts = {name: int(row[name] or guess) for name, guess in _GUESSED_COUNTS.items()}
    return Source(
        name=row["dataset"],
        origin="catalogue",
        content_hash=content_hash or row["git_blob_sha1"],
        rows=counts["train_rows"] + counts["test_rows"],
        features=counts["features"],
        anomalies=counts["anomalies"],
        suites=SUITES if content_hash else ("oddbench",),
        files=(file,),
        train_rows=counts["train_rows"],
        is_sized=bool(row["train_rows"]),
    )
