"""Writes what the docs say about the shipped fits, from those fits.

python benchmarks/reference_page.py

It rewrites docs/reproduction.md and two pictures. In the README and the other pages it rewrites whatever
stands between `<!-- shipped: NAME -->` and `<!-- /shipped -->`; `Shipped.passages` has the names.
"""

import re
import shutil
import tempfile
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import pandas as pd
from jinja2 import Template
from matplotlib.figure import Figure

import sweeps
from sweeps.reports.advice import best_choices
from sweeps.reports.build import views_of
from sweeps.reports.joining import join_runs
from sweeps.reports.overview import Reproduction
from sweeps.reports.pair_tests import PairTests
from sweeps.reports.render.formats import markdown_grid
from sweeps.reports.standings import completed_datasets, standings_of, widely_run
from sweeps.reports.stored import StoredFits
from sweeps.reports.table import Row, Table, Value, percent, some
from sweeps.reports.tables import claims, leaderboard, masks
from sweeps.reports.verdicts import strongest
from sweeps.reports.view import StudyView
from sweeps.store.store import Store

ROOT = Path(__file__).parents[1]
DOCS = ROOT / "docs"
PASSAGE = re.compile(r"(<!-- shipped: ([a-z-]+) -->).*?(<!-- /shipped -->)", re.DOTALL)


def grid(table: Table, without: Sequence[str] = ()) -> str:
    """With three decimals, which is as far as these results can be trusted."""
    rows = [
        [replace(cell, digits=3) if isinstance(cell, Value) else cell for cell in row] for row in table.rows
    ]
    hidden = table.csv_only | {table.header.index(name) for name in without}
    return markdown_grid(replace(table, rows=rows, csv_only=hidden))


class Shipped:
    """A store that `mcm reference` has filled."""

    def __init__(self, out: Path) -> None:
        contents = Store(out).read()
        stored = StoredFits(contents.fits)
        self.fits = contents.fits
        self.views = views_of(join_runs(contents.runs, stored), stored)
        self.reproduction = Reproduction(self.views)
        self.subject = self.reproduction.subjects[0]
        clean = [view for view in self.views if view.block.leaderboard and not view.at_highest_share.share]
        self.arena = max(clean, key=lambda view: len(view.record.datasets), default=None)

    def control_cells(self) -> dict[str, dict[str, Value]]:
        """By control and dataset, each from the study that has the most of them."""
        found: dict[str, dict[str, Value]] = {}
        for view in (subject.view for subject in self.reproduction.subjects):
            for control in view.block.controls:
                own = [item for item in view.measured() if item.cell.column == control and not item.problem]
                if len(own) > len(found.get(control, ())):
                    found[control] = {item.row: item.value(view.metric) for item in own}
        return found

    def cells_table(self) -> Table:
        controls = self.control_cells()
        rows: list[Row] = []
        for gap in sorted(self.subject.gaps, key=lambda gap: gap.item.row):
            beside = [cells.get(gap.item.row, "–") for cells in controls.values()]
            rows.append([gap.item.row, Value(gap.printed.value), gap.ours, gap.difference, *beside])
        return Table("", "", "", ["Dataset", "Published", "Here", "Difference", *controls], rows)

    def contamination_table(self) -> Table:
        """MCM at each share, beside its published cell of Table 1."""
        view = next(view for view in self.views if view.record.name == "contamination")
        published = {gap.item.row: gap.printed.value for gap in self.subject.gaps}
        ours = {
            (item.cell.dataset, item.cell.train_contamination): item.value(view.metric)
            for item in view.only(["mcm"]).measured()
        }
        rows: list[Row] = [
            [name, Value(published[name]), *(ours[name, share] for share in view.by_share)]
            for name in sorted(view.record.datasets)
        ]
        return Table("", "", "", ["Dataset", "Published", *map(percent, view.by_share)], rows)

    def studies_table(self) -> Table:
        rows: list[Row] = []
        for view in self.views:
            items = view.measured()
            complete = f"{sum(not item.problem for item in items):,} of {len(items):,}"
            rows.append(
                [view.title, some(view.record.datasets, 6), some(map(str, view.record.seeds)), complete]
            )
        return Table("", "", "", ["Study", "Datasets", "Seeds", "Complete cells"], rows)

    def passages(self) -> dict[str, str]:
        found = {"reproduction": " ".join(finding.text for finding in self.reproduction.findings())}
        if self.arena is not None:
            advice = [
                f"**{one.lead}:** {one.text}" if one.lead else one.text for one in best_choices(self.views)
            ]
            found["arena"] = "\n".join(f"- {text}" for text in advice)
            found["arena-table"] = arena_table(self.arena)
        return found


def arena_table(view: StudyView) -> str:
    standings = standings_of(widely_run(view))
    if standings is None:
        return "No two methods have results on the same datasets."
    table = leaderboard.leaders_table(view, standings, PairTests(view))
    completed = completed_datasets(view)
    table.header.append("Datasets run")
    for row, standing in zip(table.rows, standings.without_labels, strict=True):
        row.append(Value.count(int(completed[standing.column])))
    return "\n\n".join([grid(table), table.caption, *table.notes])


def page(out: Path) -> str:
    shipped = Shipped(out)
    judged = shipped.reproduction.claims
    template = Template(Path(__file__).with_suffix(".md").read_text("utf-8"), trim_blocks=True)
    text = template.render(
        shipped=shipped,
        grid=grid,
        findings=shipped.reproduction.findings(),
        verdicts=claims.verdicts_table(judged),
        comparisons=claims.claims_table(strongest(judged)),
        masks=masks.masks_table(shipped.subject.view),
        missing=some(name for view in shipped.views for name in view.record.missing_datasets),
        hardware=some(sorted(set(shipped.fits["device_name"].dropna()))),
    )
    return text + "\n"


def with_passages(text: str, passages: dict[str, str]) -> str:
    return PASSAGE.sub(lambda found: f"{found[1]}\n{passages[found[2]]}\n{found[3]}", text)


def figure(shipped: Shipped) -> Figure:
    gaps = sorted(shipped.subject.gaps, key=lambda gap: gap.printed.value)
    names = [gap.item.row + gap.ours.marks for gap in gaps]
    drawing = Figure(figsize=(6.4, 4.8), layout="constrained")
    axes = drawing.subplots(subplot_kw={"xlabel": "Test AUC-PR", "xlim": (0, 1.02)})
    axes.grid(axis="y", color="#eeeeee")
    printed = [gap.printed.value for gap in gaps]
    axes.plot(printed, names, "o", color="black", fillstyle="none", markersize=8, label="MCM, published")
    axes.plot(
        [gap.ours.number for gap in gaps], names, "o", color="#0072B2", markersize=5, label="MCM, rerun"
    )
    looks = [("x", "#D55E00"), ("+", "#009E73")]
    for (control, cells), (marker, colour) in zip(shipped.control_cells().items(), looks, strict=False):
        values = pd.Series({row: value.number for row, value in cells.items()})
        label = shipped.subject.view.block.about.get(control, control)
        axes.plot(values.reindex([gap.item.row for gap in gaps]), names, marker, color=colour, label=label)
    drawing.legend(loc="outside upper center", ncols=2)
    footer = f"Settings chosen on test labels; {shipped.subject.view.text.seeds}."
    if any(gap.ours.warning for gap in gaps):
        footer += " ‡ A fit of MCM did not learn."
    drawing.supxlabel(footer, fontsize=8)
    return drawing


def write_docs(out: Path) -> None:
    shipped = Shipped(out)
    (DOCS / "reproduction.md").write_text(page(out), "utf-8")
    figure(shipped).savefig(DOCS / "reproduction.png", dpi=130)
    if shipped.arena is not None:
        shutil.copy(out / f"report/figures/{shipped.arena.record.name}-time.png", DOCS / "arena.png")
    passages = shipped.passages()
    for path in [ROOT / "README.md", *DOCS.glob("*.md")]:
        path.write_text(with_passages(path.read_text("utf-8"), passages), "utf-8")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        sweeps.reference(folder)
        write_docs(Path(folder))
