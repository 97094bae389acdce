"""Flags that several commands share, and parsing their values."""

import re
from typing import Annotated, Any

from typer import Option

from mcm.errors import InputError

FLAGGED_SHARE = 0.01  # Without --contamination

DataDir = Annotated[
    str | None,
    Option(metavar="DIR", help="Where datasets are kept. Default: $MCM_DATA_DIR, then your cache."),
]
Device = Annotated[str, Option(metavar="auto|cpu|cuda", help="Where to compute.")]
Identifier = Annotated[
    str | None, Option("--id", metavar="COLUMN", help="An identifier to carry through to the scores.")
]
Budget = Annotated[
    float | None, Option(help="Scales the rows that mcm-auto learns from, and so its time. Default: 1.")
]
Contamination = Annotated[
    float | None, Option(help="The share of new, ordinary rows that the threshold flags. Default: 0.01.")
]
Seed = Annotated[int | None, Option(help="Seeds every random choice. Default: 42.")]
Sep = Annotated[str | None, Option(help="The table's separator, if it is not found by itself.")]
Decimal = Annotated[str | None, Option(metavar=".|,", help="The table's decimal mark, if it is ambiguous.")]
Encoding = Annotated[str, Option(help="The table's text encoding, such as cp1252 or utf-16.")]
SkipRows = Annotated[int, Option(help="Lines to skip above the table's header.")]
Sheet = Annotated[
    str | None, Option(metavar="NAME", help="The workbook's sheet. Default: the first visible one.")
]
DateFormat = Annotated[str | None, Option(help="The format of ambiguous dates, such as %d/%m/%Y.")]
Categorical = Annotated[list[str] | None, Option(metavar="COLUMN", help="Treat this column as categories.")]
Ignore = Annotated[list[str] | None, Option(metavar="COLUMN", help="Leave this column out.")]

_INNERMOST_TUPLE = re.compile(
    r"""(?P<quoted> "[^"]*" | '[^']*' )
      | (?P<before> (?: ^ | [,(\[] | :\s ) \s* )  # Where a value starts
        \( (?P<items> [^()]* , [^()]* | [\d\s]* ) \)  # With a comma, or one size, or empty
        (?= \s* (?: $ | [,)\]}] ) )""",
    re.VERBOSE,
)


def parse_seeds(text: str | None) -> list[int]:
    try:
        return [] if text is None else [int(seed) for seed in text.strip(", ").split(",")]
    except ValueError:
        raise InputError(
            f"--seeds is {text!r}, but must be whole numbers with commas between, such as 0,1,2."
        ) from None


def parse_overrides(assignments: list[str]) -> dict[str, list[Any]]:
    from sweeps.studies.plain_yaml import parse_yaml

    overrides: dict[str, list[Any]] = {}
    for assignment in assignments:
        key, _, text = assignment.partition("=")
        try:
            values = parse_yaml(f"[{_tuples_as_lists(text)}]")
        except InputError:
            raise InputError(
                f"Cannot read --set {assignment:.200}. Write it as --set KEY=V1,V2, "
                "with a list in [ ], and text that holds a comma in quotes."
            ) from None
        overrides.setdefault(key.strip(), []).extend(values)
    return overrides


def _tuples_as_lists(text: str) -> str:
    """`(64,32),(8,)` becomes `[64,32],[8,]`. Text in quotes stays, as does `f(x)`."""
    while (changed := _INNERMOST_TUPLE.sub(_as_list, text)) != text:
        text = changed
    return text


def _as_list(match: re.Match[str]) -> str:
    return match[0] if match["quoted"] else f"{match['before']}[{match['items']}]"
