"""Writes what the docs say about the shipped fits, from those fits.

python benchmarks/reference_page.py

It rewrites docs/reproduction.md and three pictures. In the README and the other pages it rewrites whatever
stands between `<!-- shipped: NAME -->` and `<!-- /shipped -->`; `Shipped.passages` has the names.
"""

import math
import re
import shutil
import tempfile
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from jinja2 import Template
from matplotlib.figure import Figure

import sweeps
from sweeps.methods.mcm.development import DEVELOPED_ON
from sweeps.reports.build import overview_of
from sweeps.reports.comparison import Comparison
from sweeps.reports.comparison.rules import difference
from sweeps.reports.kinds import summary
from sweeps.reports.kinds.claims import verdicts_table
from sweeps.reports.kinds.registry import KINDS
from sweeps.reports.kinds.styling import Styler
from sweeps.reports.kinds.values import cell_values
from sweeps.reports.output import Row, Table, Value
from sweeps.reports.output.formats import markdown_grid
from sweeps.reports.output.page import Finding
from sweeps.reports.results import Results, join_runs
from sweeps.reports.results.study import with_share
from sweeps.reports.wording import percent, say, some
from sweeps.store.store import Store

ROOT = Path(__file__).parents[1]
DOCS = ROOT / "docs"
PASSAGE = re.compile(r"(<!-- shipped: ([a-z-]+) -->).*?(<!-- /shipped -->)", re.DOTALL)
INHERITING = ["ablation", "masking", "diversity-weight", "mask-count", "batch-size", "contamination"]
STILL_FALLING = 0.2


def grid(table: Table, without: Sequence[str] = ()) -> str:
    """With three decimals, which is as far as these results can be trusted."""
    for value in table.values():
        value.digits = 3
    return markdown_grid(replace(table, footer=[], csv_only=(*table.csv_only, *without)))


def bullets(findings: Iterable[Finding]) -> str:
    return "\n".join(f"- **{one.lead}** {one.text}" if one.lead else f"- {one.text}" for one in findings)


def table_of(comparison: Comparison, kind: str) -> Table:
    (table,) = Styler(comparison).items(KINDS[kind])
    return table


def values_of(results: Results, column: str) -> dict[str, Value]:
    """By row."""
    own = results.only([column])
    return dict(zip(own.of_cells("row"), cell_values(own, own.study.metric), strict=True))


def late_fall(epochs: np.ndarray, losses: np.ndarray) -> float:
    """The share of its loss that a fit lost in the last quarter of its epochs."""
    return 1 - losses[-1] / np.interp(0.75 * epochs[-1], epochs, losses)


class Shipped:
    """A store that `mcm reference` has filled."""

    def __init__(self, out: Path) -> None:
        contents = Store(out).read()
        self.fits = contents.fits
        self.overview = overview_of(Store(out), contents, join_runs(contents.runs, contents.fits))
        self.studies = {own.study.name: own.results for own in self.overview.comparisons}
        self.subject = self.overview.subjects[0]
        self.seeds = say("method.seeds_behind", self.subject.comparison.results)
        self.gaps = self.subject.gaps.set_index("row").sort_index()
        self.arena, _ = self.overview.broadest_leaderboard(dirty=False)
        self.controls = {
            name: values_of(own.results, name) for name, (own, _) in self.overview.controls.items()
        }

    def cells_table(self) -> Table:
        ours = values_of(self.subject.comparison.results, self.subject.column)
        rows: list[Row] = [
            [row, Value(gap.published), ours[row], Value(gap.difference, is_gap=True)]
            + [cells.get(row, "–") for cells in self.controls.values()]
            for row, gap in self.gaps.iterrows()
        ]
        return Table("", "", "", ["Dataset", "Published", "Here", "Difference", *self.controls], rows)

    def contamination_table(self) -> Table:
        """MCM at each share, beside its published cell of Table 1."""
        results = self.studies["contamination"]
        by_share = {share: values_of(part, "mcm") for share, part in results.by_share.items()}
        rows: list[Row] = [
            [name, Value(self.gaps["published"].get(name, math.nan))]
            + [values[with_share(name, share)] for share, values in by_share.items()]
            for name in sorted(results.datasets)
        ]
        return Table("", "", "", ["Dataset", "Published", *map(percent, by_share)], rows)

    def studies_table(self) -> Table:
        rows: list[Row] = [
            [
                own.study.title,
                str(len(own.datasets)),
                str(len(own.seeds)),
                f"{own.of_cells('problem').count(''):,} of {len(own.cells):,}",
            ]
            for own in self.studies.values()
        ]
        return Table("", "", "", ["Study", "Datasets", "Seeds", "Complete cells"], rows)

    def learning_table(self) -> Table:
        """Where a setting is inherited, the share of MCM's fits that ended while their loss still fell."""
        rows: list[Row] = []
        for name in INHERITING:
            results = self.studies[name]
            fits = results.chosen[results.chosen["column"].map(results.methods) == "mcm"]
            pairs = zip(fits["loss_epochs"], fits["losses"], strict=True)
            still_fell = pd.Series([late_fall(*pair) > STILL_FALLING for pair in pairs], fits["column"])
            shares = still_fell.groupby(level=0).mean()
            worst = f"{shares.idxmax()}: {shares.max():.0%}" if shares.nunique() > 1 else ""
            rows.append([results.study.title, str(len(fits)), f"{still_fell.mean():.0%}", worst])
        return Table("", "", "", ["Study", "Fits", "Still learning", "Most in"], rows)

    def auto_table(self) -> Table:
        """Each blend's gain over its method's default column, and beside that what test labels would add."""
        merits, picked = self.arena.main.merits, self.arena.under("test").merits
        is_unseen = ~merits.index.isin(DEVELOPED_ON)
        rows: list[Row] = []
        for default in ("knn", "lof", "ocsvm", "mcm-small", "iforest", "knn-scaled"):
            blend = f"{default}-auto"
            seen, unseen = (difference(merits[chosen], blend, default) for chosen in (~is_unseen, is_unseen))
            with_labels = (picked[blend] - merits[default])[is_unseen].mean()
            means = [Value(gain, is_signed=True) for gain in (seen.mean, unseen.mean)]
            typical = f"{unseen.typical:+.3f} ({unseen.low:+.3f} to {unseen.high:+.3f})"
            share = f"{unseen.mean / with_labels:.0%}"
            rows.append([default, *means, typical, Value(with_labels, is_signed=True), share])
        header = ["Method", "Mean gain on the 89", "On the 43", "Typical there", "Test-picked there", "Share"]
        return Table("", "", "", header, rows)

    def passages(self) -> dict[str, str]:
        leaders = table_of(self.arena, "leaders")
        return {
            "reproduction": bullets(summary.answers(self.overview)),
            "arena": bullets(summary.advice(self.overview)),
            "auto-table": grid(self.auto_table()),
            "arena-table": "\n\n".join([grid(leaders), leaders.caption, *leaders.notes]),
        }


def page(out: Path) -> str:
    shipped = Shipped(out)
    template = Template(Path(__file__).with_suffix(".md").read_text("utf-8"), trim_blocks=True)
    text = template.render(
        shipped=shipped,
        grid=grid,
        findings=bullets(summary.reproduction(shipped.overview)),
        verdicts=verdicts_table(shipped.overview.leading_claims),
        masks=table_of(shipped.subject.comparison, "masks"),
        hardware=some(sorted(set(shipped.fits["device_name"].dropna()))),
    )
    return text + "\n"


def with_passages(text: str, passages: dict[str, str]) -> str:
    return PASSAGE.sub(lambda found: f"{found[1]}\n{passages[found[2]]}\n{found[3]}", text)


def figure(shipped: Shipped) -> Figure:
    gaps = shipped.gaps.sort_values("published")
    names = [row + " ‡" * bool(warning) for row, warning in gaps["warning"].items()]
    drawing = Figure(figsize=(6.4, 4.8), layout="constrained")
    axes = drawing.subplots(subplot_kw={"xlabel": "Test AUC-PR", "xlim": (0, 1.02)})
    axes.grid(axis="y", color="#eeeeee")
    axes.plot(gaps["published"], names, "ko", fillstyle="none", markersize=8, label="MCM, published")
    axes.plot(gaps["ours"], names, "o", color="#0072B2", markersize=5, label="MCM, rerun")
    looks = [("x", "#D55E00"), ("+", "#009E73")]
    for (control, cells), (marker, colour) in zip(shipped.controls.items(), looks, strict=False):
        values = pd.Series({row: value.number for row, value in cells.items()})
        label = shipped.subject.comparison.study.block.about.get(control, control)
        axes.plot(values.reindex(gaps.index), names, marker, color=colour, label=label)
    drawing.legend(loc="outside upper center", ncols=2)
    footer = f"Settings chosen on test labels; {shipped.seeds}."
    if gaps["warning"].any():
        footer += " ‡ A fit of MCM did not learn."
    drawing.supxlabel(footer, fontsize=8)
    return drawing


def write_docs(out: Path) -> None:
    shipped = Shipped(out)
    (DOCS / "reproduction.md").write_text(page(out), "utf-8")
    figure(shipped).savefig(DOCS / "reproduction.png", dpi=130)
    shutil.copy(out / f"report/figures/{shipped.arena.study.name}-time.png", DOCS / "arena.png")
    shutil.copy(out / "report/figures/summary.png", DOCS / "summary.png")
    passages = shipped.passages()
    for path in [ROOT / "README.md", *DOCS.glob("*.md")]:
        path.write_text(with_passages(path.read_text("utf-8"), passages), "utf-8")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        sweeps.reference(folder)
        write_docs(Path(folder))
