"""The fourth step: every sentence of a report is a macro in a template here, and is given its numbers."""

from functools import cache
from typing import Any

from sweeps.reports.wording.phrases import FILTERS, counted, duration, percent, sentences, some

__all__ = ["counted", "duration", "percent", "say", "sentences", "some", "template"]


@cache
def _environment() -> Any:
    from jinja2 import Environment, PackageLoader, StrictUndefined

    environment = Environment(loader=PackageLoader(__package__, "."), undefined=StrictUndefined)
    environment.filters |= {phrase.__name__: phrase for phrase in FILTERS}
    return environment


@cache
def template(name: str) -> Any:
    """The macros and the tables of words in `NAME.jinja`, as attributes."""
    return _environment().get_template(f"{name}.jinja").module


def say(name: str, /, *numbers: Any, **named: Any) -> str:
    """The text of the macro `TEMPLATE.MACRO`, on one line."""
    file, _, macro = name.partition(".")
    return " ".join(getattr(template(file), macro)(*numbers, **named).split())
