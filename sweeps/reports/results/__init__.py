"""The first step: from a store to one long frame of chosen fits. Only this step applies selection rules."""

from sweeps.reports.results.frames import UNTUNED, Results, results_of
from sweeps.reports.results.joining import join_runs
from sweeps.reports.results.study import Study

__all__ = ["UNTUNED", "Results", "Study", "join_runs", "results_of"]
