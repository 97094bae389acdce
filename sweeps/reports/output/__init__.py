"""The last step: tables and figures as files, as the page and on the terminal. It sees no results."""

from sweeps.reports.output.figure import Figure
from sweeps.reports.output.table import NO_VALUE, Row, Table, Value

__all__ = ["NO_VALUE", "Figure", "Row", "Table", "Value"]
