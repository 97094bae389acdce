"""Makes a study's table or figure, with the name, caption and look that its `report:` block asks for."""

import hashlib
from collections.abc import Iterator
from functools import cache, cached_property

from sweeps.reports.comparison import Comparison
from sweeps.reports.kinds.method import Method
from sweeps.reports.kinds.naming import file_stem, slug
from sweeps.reports.kinds.registry import Kind
from sweeps.reports.output import Figure, Table
from sweeps.reports.output.page import Item
from sweeps.reports.wording import say
from sweeps.reports.wording.phrases import capitalised
from sweeps.studies.report_block import FigureStyle, Marked, TableStyle


class Styler:
    def __init__(self, comparison: Comparison) -> None:
        self._comparison, self._study, self._block = comparison, comparison.study, comparison.study.block
        self._method_of, self._label = cache(Method), cache(self._study.label)

    def items(self, kind: Kind) -> Iterator[Item]:
        comparison, block = self._comparison, self._block
        style = (block.tables | block.figures).get(kind.name) or (
            FigureStyle() if kind.is_figure else TableStyle()
        )
        if not kind.is_figure and set(style.datasets) & set(comparison.results.datasets):
            # Compared anew, so that its averages are those of its own rows.
            comparison = Comparison(comparison.results.where(lambda cell: cell.dataset in style.datasets))
        share = comparison.main.share if kind.at_one_share else None
        results = comparison.results if share is None else comparison.results.by_share[share]
        results = kind.scope(results.only(style.columns))
        for item in kind.make(results, comparison) if results.cells else ():
            item.name, item.number = file_stem(self._study.name, kind.name, style.number), style.number
            subject = say("method.at_share", item.title, share)
            if isinstance(item, Table) and isinstance(style, TableStyle):
                item.title = style.title or f"{self._study.title}: {subject}"
                self._style_table(item, kind, style, self._method_of(results))
            elif isinstance(item, Figure) and isinstance(style, FigureStyle):
                item.title = style.title or capitalised(subject)
                self._style_figure(item, kind, style, self._method_of(results))
            if style.number:
                edition = f" ({self._study.edition})" if self._study.edition else ""
                noun = "Figure" if kind.is_figure else "Table"
                item.title = f"{noun} {style.number}: {style.title or capitalised(subject)}{edition}"
            if style.caption is not None:
                item.caption = style.caption.text if isinstance(style.caption, Marked) else style.caption
                item.method = ""
            yield item

    def _style_table(self, table: Table, kind: Kind, style: TableStyle, method: Method) -> None:
        block, values = self._block, list(table.values())
        for value in values:
            value.digits = block.digits if style.digits is None else style.digits
            value.shows_spread = block.spreads if style.spreads is None else style.spreads
        for row in table.rows + table.footer:
            row[:] = [self._label(cell) if isinstance(cell, str) else cell for cell in row]
        table.header = [self._label(name) for name in [style.heading or table.header[0], *table.header[1:]]]
        table.csv_only = tuple(map(self._label, table.csv_only))
        table.label, table.basis = style.label, table.basis or method.basis
        marked = [own for own in [*block.names.values(), style.caption] if isinstance(own, Marked)]
        table.latex, table.is_folded = (
            {own.text: own.latex for own in marked},
            table.is_folded or kind.is_folded,
        )
        if style.caption is not None:
            table.legend = ""
        if kind.fits != "none":
            shows_spreads = any("±" in value.tail for value in values)
            table.method = method.in_words(spreads=shows_spreads, elsewhere=kind.fits != "chosen")
            table.notes[:0] = method.notes(values)
        table.notes = [note for note in table.notes if note]

    def _style_figure(self, figure: Figure, kind: Kind, style: FigureStyle, method: Method) -> None:
        figure.kind, figure.inches = kind.name, style.width or self._block.width or figure.inches
        figure.footer = method.basis if self._block.footer else ""
        figure.axis_labels = style.model_dump(include={"xlabel", "ylabel"}, exclude_none=True)
        figure.names = {name: self._label(name) for name in self._block.names}
        if figure.part:
            figure.name += f"-{slug(figure.part)}"
        else:
            figure.method = method.in_words()
            figure.source = repr([self._results_digest, kind.name, self._block.figures])

    @cached_property
    def _results_digest(self) -> str:
        results = self._comparison.results
        values = [results.chosen[metric.name].tolist() for metric in self._study.known_metrics.values()]
        fits = sorted(results.statuses.items()), results.chosen["finished_at"].max(), values
        state = results.cells, results.datasets, self._study.record.select, self._study.asked_metrics, fits
        return hashlib.sha256(repr(state).encode()).hexdigest()
