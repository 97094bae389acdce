"""The `report:` block of a study file. docs/report-block.md describes it."""

from collections.abc import Mapping, Sequence
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, ConfigDict, Field, FiniteFloat, field_validator, model_validator

from mcm.errors import InputError, unknown_name
from mcm.user_code import is_reference
from sweeps.studies.strict import Strict

METRICS = {"auc_roc": "AUC-ROC", "auc_pr": "AUC-PR", "f1": "F1"}
# The MCM paper's printed cells come in one set for each of these experiments.
PUBLISHED_SETS = (
    *("benchmark", "ablation", "masking", "diversity-weight"),
    *("batch-size", "diversity-loss", "structure", "anomaly-types"),
)
TABLE_KINDS = (
    *METRICS,
    *("averages", "averages-across", "metrics-down", "metrics-across", "datasets", "chance"),
    *("chosen", "selection", "importance", "masks"),
    *("ranking", "win-rates", "statistics", "versus", "reproduction"),
    *("leaders", "by-size", "in-common", "unseen", "transfer"),
    *("latency", "degeneration", "feature-shares"),
)
FIGURE_KINDS = (
    *("columns", "axis", "contamination", "contamination-rest", "grid", "search", "losses", "logged"),
    *("elo", "critical-difference", "time"),
    *("mask-errors", "densities", "mask-pair", "anomaly-masks", "normal-masks"),
)
_WIDTHS = {"column": 3.25, "page": 6.75}  # Inches, in the two-column formats of ICML, IEEE and ACM

Digits = Annotated[int, Field(ge=0, le=8)]
Inches = Annotated[float, BeforeValidator(lambda width: _WIDTHS.get(str(width), width)), Field(ge=2.5, le=20)]


class _Part(Strict):
    model_config = ConfigDict(coerce_numbers_to_str=True)  # A column along an axis is named by a number.


class Marked(_Part):
    """Text with its own LaTeX. Everything else that a user writes is escaped."""

    text: str
    latex: str


class _Item(_Part):
    number: Annotated[str, Field(pattern=r"^[0-9]{1,3}[a-z]?$")] | None = None
    title: str | None = None
    caption: str | Marked | None = None
    columns: list[str] = []  # Only these
    datasets: list[str] = []  # These, as far as they ran


class TableStyle(_Item):
    label: Annotated[str, Field(pattern=r"^[A-Za-z0-9:._-]+$")] | None = None
    heading: str | None = None  # Of the first column
    digits: Digits | None = None
    spreads: bool | None = None
    facts: dict[str, dict[str, str]] = {}  # For `averages`: further columns of text


class FigureStyle(_Item):
    xlabel: str | None = None
    ylabel: str | None = None
    log: bool | None = None
    width: Inches | None = None


class Claim(_Part):
    """That one column beats each of its rivals."""

    text: str
    column: str
    against: list[str] = []  # The rivals. Without it, every other column that is no control.
    by: Literal["mean", "change"] = "mean"  # Change is from the lowest contamination to the highest.
    datasets: list[str] = []  # Names or suites that the claim was made about
    rivals: Annotated[int, Field(ge=1)] | None = None  # How many it was made against

    @model_validator(mode="after")
    def _distinct_columns(self) -> Self:
        columns = [self.column, *self.against]
        if len(set(columns)) < len(columns):
            raise InputError(f"The claim {self.text!r} names a column twice. Correct its `against`.")
        return self


class Headline(_Part):
    """The column that the study reproduces. The page opens with it."""

    column: str
    name: str | None = None  # What those sentences call it


def _check_styles(what: str, styles: Mapping[str, _Item], kinds: Sequence[str]) -> None:
    for kind in styles:
        if kind not in kinds and not (what == "table" and is_reference(kind)):  # A user's metric
            raise unknown_name(f"kind of {what}", kind, kinds)
    numbers = [style.number for style in styles.values() if style.number]
    if len(set(numbers)) < len(numbers):
        raise InputError(f"Two {what}s have the same number. Change one.")


class Report(_Part):
    """What a study reports beyond the tables that every study gets, and how it all looks."""

    tables: dict[str, TableStyle] = {}
    figures: dict[str, FigureStyle] = {}
    names: dict[str, str | Marked] = {}
    about: dict[str, str] = {}  # For the page's glossary, by control, method or dataset
    features: dict[str, list[str]] = {}  # By dataset
    rows: list[str] = []  # These come first, in this order.
    columns: list[str] = []
    hide: list[str] = []
    controls: list[str] = []
    digits: Digits = 4
    spreads: bool = True
    width: Inches | None = None
    footer: bool = True
    published: str | dict[str, dict[str, dict[str, FiniteFloat]]] | None = None  # Metric, column, dataset
    claim: Claim | None = None
    claims: list[Claim] = []
    versus: str | None = None  # A column to set against each other one
    headline: Headline | None = None
    leaderboard: bool = False
    developed_on: dict[str, list[str]] = {}  # By column: names of datasets or suites

    @property
    def all_claims(self) -> list[Claim]:
        return self.claims if self.claim is None else [self.claim, *self.claims]

    @field_validator("tables", "figures", mode="before")
    @classmethod
    def _bare_kinds(cls, styles: Any) -> Any:
        """Accept `averages:` with nothing after it, and a user's metric with its folder."""
        if not isinstance(styles, dict):
            return styles
        return {str(kind).rpartition("/")[2]: style or {} for kind, style in styles.items()}

    @model_validator(mode="after")
    def _known_and_distinct(self) -> Self:
        _check_styles("table", self.tables, TABLE_KINDS)
        _check_styles("figure", self.figures, FIGURE_KINDS)
        if self.tables.get("reproduction", TableStyle()).number:
            raise InputError("The reproduction table takes no number. Give it a `label` for LaTeX.")
        if isinstance(self.published, str) and self.published not in PUBLISHED_SETS:
            raise unknown_name("set of published cells", self.published, PUBLISHED_SETS)
        if isinstance(self.published, dict):
            known = [*METRICS, "train_ms", "test_ms", "share"]
            for metric in self.published:
                if metric not in known:
                    raise unknown_name("published metric", metric, known)
        return self
