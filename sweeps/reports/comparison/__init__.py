"""The second step: averages, ranks and tests. It reads results, and words nothing."""

from sweeps.reports.comparison.compared import MOST_COLUMNS, Comparison
from sweeps.reports.comparison.overview import Overview
from sweeps.reports.comparison.rules import Difference, Verdict
from sweeps.reports.comparison.standings import Standings

__all__ = ["MOST_COLUMNS", "Comparison", "Difference", "Overview", "Standings", "Verdict"]
