"""Every kind of table and figure, by the name under which a study's `report:` block asks for it.

To add one, write a function that yields it, mark that with `kind`, and allow its name in the block's schema.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Literal, TypeVar

from sweeps.reports.comparison import Comparison
from sweeps.reports.output.page import Item
from sweeps.reports.results import Results
from sweeps.studies.report_block import FIGURE_KINDS, TABLE_KINDS

EACH_METRIC = "metric"  # Stands for a kind for each metric, under the metric's name
Make = TypeVar("Make", bound=Callable[..., Iterator[Item]])


def always(comparison: Comparison) -> bool:
    return True


def if_listed(comparison: Comparison) -> bool:
    return False


def in_a_leaderboard(comparison: Comparison) -> bool:
    return comparison.study.block.leaderboard


def unless_a_leaderboard(comparison: Comparison) -> bool:
    """A leaderboard has one figure that says it all."""
    return not comparison.study.block.leaderboard


@dataclass(frozen=True)
class Kind:
    name: str
    make: Callable[[Results, Comparison], Iterator[Item]]  # It yields nothing where it does not apply.
    when: Callable[[Comparison], bool] = always  # Whether a study gets it without listing it
    scope: Callable[[Results], Results] = lambda results: results  # The results that it shows
    measure: str | None = None  # Of the studies that it is for
    at_one_share: bool = False  # Whether it gives a column one number, and so shows the main share alone
    fits: Literal["chosen", "by other rules", "none"] = "chosen"  # Those that its numbers come from
    is_folded: bool = False  # On the page
    printed: Literal["first", "always", "alone", "never"] = "never"  # When a run ends

    @property
    def is_figure(self) -> bool:
        return self.name in FIGURE_KINDS


KINDS: dict[str, Kind] = {}


def kind(name: str, **options: Any) -> Callable[[Make], Make]:
    def register(make: Make) -> Make:
        if name in KINDS or name not in (EACH_METRIC, *TABLE_KINDS, *FIGURE_KINDS):
            raise ValueError(f"The kind {name} is registered twice, or missing from report_block.py.")
        KINDS[name] = Kind(name, make, **options)
        return make

    return register


def kinds_for(comparison: Comparison) -> Iterator[Kind]:
    """Those that the study lists, or gets anyway."""
    study = comparison.study
    listed = study.block.tables.keys() | study.block.figures.keys()
    for one in list(KINDS.values()):
        if one.measure != study.record.measure:
            continue
        if one.name == EACH_METRIC:
            unasked = study.asked_metrics if one.when(comparison) else []
            for metric in dict.fromkeys(
                [*unasked, *(own for own in study.known_metrics.values() if own.name in listed)]
            ):
                yield replace(one, name=metric.name, make=partial(one.make, metric=metric))  # type: ignore[call-arg]
        elif one.name in listed or one.when(comparison):
            yield one
