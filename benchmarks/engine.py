"""The sweep engine's own costs. Name the parts to run: start, chain, pace, optuna."""

import json
import sys
import tempfile
import time
from datetime import UTC, datetime
from pathlib import Path

from common import run_mcm

import sweeps
from sweeps.planning.designing import design_studies
from sweeps.planning.planner import Hardware, Planner
from sweeps.store.selection import Scorecard
from sweeps.studies.request import Request

# It sleeps, so that neighbours cannot slow each other down.
NAP = """
import time
class Nap:
    def __init__(self, seconds=0.0, x=0.0): self.seconds, self.x = seconds, x
    def fit(self, X): time.sleep(self.seconds)
    def decision_function(self, X): return X[:, 0] + self.x * X[:, 1]
"""
RANGE = {"x": {"low": -1, "high": 1}}


def _run(
    folder: Path, entries: dict[str, dict], *flags: object, **study: object
) -> tuple[float, float, float]:
    """Seconds from the command's start to its first finished fit, to its last one, and to its end."""
    (folder / "nap.py").write_text(NAP)
    methods = {label: {"method": "nap.py:Nap", **entry} for label, entry in entries.items()}
    (folder / "s.yaml").write_text(json.dumps({"datasets": "wine", "seeds": 0, "methods": methods, **study}))
    out, started = tempfile.mkdtemp(dir=folder), datetime.now(UTC)
    wall = run_mcm("run", folder / "s.yaml", "--out", out, *flags)[0]
    ends = (sweeps.load(out)["finished_at"] - started).dt.total_seconds()
    return ends.min(), ends.max(), wall


def start(folder: Path) -> None:
    """One empty fit, with Ray and without."""
    on_ray, inline = (
        min(_run(folder, {"a": {}}, "--executor", kind) for _ in range(3)) for kind in ("ray", "inline")
    )
    print(
        f"first fit after {on_ray[0]:.1f} s on Ray, {inline[0]:.1f} s inline; "
        f"Ray adds {on_ray[2] - inline[2]:.1f} s in all"
    )


def chain(folder: Path) -> None:
    """One fit of 90 s beside six dependent rounds of four 2 s fits, on two workers."""
    entries = {"search": {"params": {"seconds": 2}, "search": RANGE}, "slow": {"params": {"seconds": 90}}}
    idle = _run(folder, {"a": {}, "b": {"params": {"x": 1}}})[2]
    wall = _run(folder, entries, "--workers", 2, sampler="optuna", budget=24, round_size=4)[2]
    print(
        f"{wall:.1f} s, against 90 s and {idle:.1f} s for a run of empty fits: {wall / (90 + idle) - 1:+.1%}"
    )


def pace(folder: Path) -> None:
    """What Ray adds while it trains: 40 fits of 2.5 s on two workers."""
    entry = {"params": {"seconds": 2.5}, "search": {"x": list(range(40))}}
    first, last, _ = _run(folder, {"a": entry}, "--workers", 2)
    print(f"Ray adds {(last - first + 2.5) / 50 - 1:.1%} from the first fit to the last")


def optuna(folder: Path) -> None:
    """Planning a whole search, as its length grows."""

    def seconds(budget: int) -> float:
        search = {"lr": {"low": 1e-4, "high": 0.1, "log": True}, "n_masks": {"low": 3, "high": 20}}
        study = {"datasets": "wine", "seeds": 0, "sampler": "optuna", "budget": budget}
        (folder / "s.yaml").write_text(json.dumps(study | {"methods": {"mcm": {"search": search}}}))
        results: dict[str, Scorecard] = {}
        started = time.process_time()
        planner = Planner(design_studies(Request([str(folder / "s.yaml")])), Hardware(), results)
        while new := [fit for key, fit in planner.plan.fits.items() if key not in results]:
            results |= {fit.key: Scorecard("ok", 0, 0, 0, -abs(fit.params["lr"] - 0.01)) for fit in new}
            planner.advance()
        return time.process_time() - started

    for budget in (32, 64):
        few, many = (min(seconds(n) for _ in range(3)) for n in (budget, 10 * budget))
        print(f"{budget} trials: {few:.2f} s; {10 * budget}: {many:.2f} s, or {many / few:.1f} times as long")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (start, chain, pace, optuna)}
    for name in sys.argv[1:] or parts:
        with tempfile.TemporaryDirectory() as scratch:
            parts[name](Path(scratch))
