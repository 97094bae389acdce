"""Case studies of single rows: masks, errors and reconstructions."""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
import scipy
from matplotlib.axes import Axes
from matplotlib.image import AxesImage
from matplotlib.ticker import MaxNLocator

from sweeps.reports.comparison import Comparison
from sweeps.reports.kinds.registry import kind
from sweeps.reports.kinds.values import over_seeds
from sweeps.reports.output import Figure
from sweeps.reports.output.canvas import Canvas, line_style
from sweeps.reports.output.figure import COLOURS
from sweeps.reports.results import Results
from sweeps.reports.wording import say, sentences
from sweeps.studies.report_block import FigureStyle

Arrays = dict[str, np.ndarray]
Cases = dict[str, Arrays]  # One dataset's, by column
_EXAMPLES = ("median normal", "high anomaly", "median anomaly")
_NORMAL, _ANOMALY = 0, 1
_FLAT_WITHIN = 0.2  # Of the colour scale, which runs from 0 to 1
_MASK_SCALE = "0 hides the feature, 1 shows it"


def _mask_errors(dataset: str, cases: Cases, canvas: Canvas) -> None:
    errors = next(iter(cases.values()))["example_errors"]  # (examples, masks)
    (axes,) = canvas.panels(1, 2.8)
    masks = np.arange(1, errors.shape[1] + 1)
    lines = {
        label: axes.plot(masks, row, **line_style(index))[0]
        for index, (label, row) in enumerate(zip(_EXAMPLES, errors, strict=True))
    }
    axes.xaxis.set_major_locator(MaxNLocator(int(3 * canvas.width), integer=True))
    axes.set_ylim(bottom=0)
    axes.set(title=canvas.name(dataset), xlabel="Mask", ylabel="Reconstruction error")
    canvas.legend(lines)


def _draw_masks(axes: Axes, masks: np.ndarray, title: str) -> AxesImage:
    n_masks, n_features = masks.shape
    extent = (0.5, n_features + 0.5, n_masks + 0.5, 0.5)
    image = axes.imshow(masks, cmap="cividis", vmin=0, vmax=1, aspect="auto", extent=extent)
    axes.set(title=title, xlabel="Feature", ylabel="Mask")
    for side in (axes.xaxis, axes.yaxis):
        side.set_major_locator(MaxNLocator("auto", integer=True))
    return image


def _one_row(example: int, dataset: str, cases: Cases, canvas: Canvas) -> None:
    arrays = next(iter(cases.values()))
    masks, errors, row = (arrays[f"example_{part}"][example] for part in ("masks", "errors", "rows"))
    (axes,) = canvas.panels(1, 3.3)
    has_room_for_numbers = masks.shape[1] <= 1.5 * canvas.width
    title = canvas.name(dataset)
    if has_room_for_numbers:
        title += f"\nrow ({', '.join(f'{cell:.2f}' for cell in row)})"
    image = _draw_masks(axes, masks, title)
    if has_room_for_numbers:
        for (mask, feature), value in np.ndenumerate(masks):
            colour = "white" if value < 0.55 else "black"
            axes.text(feature + 1, mask + 1, f"{value:.2f}", ha="center", va="center", color=colour)
    shares = [f"{at + 1} ({share:.0%})" for at, share in enumerate(errors / errors.sum())]
    axes.set_yticks(range(1, len(masks) + 1), shares)
    axes.set_ylabel("Mask (share of the score)")
    canvas.colour_bar(image, _MASK_SCALE)


def _pair(dataset: str, cases: Cases, canvas: Canvas) -> None:
    for axes, (column, arrays) in zip(canvas.panels(2, 3), cases.items(), strict=False):
        title = f"{canvas.name(column)} on {canvas.name(dataset)}"
        image = _draw_masks(axes, arrays["example_masks"][_NORMAL], title)
    canvas.colour_bar(image, _MASK_SCALE)


def _densities(dataset: str, cases: Cases, canvas: Canvas) -> None:
    arrays = next(iter(cases.values()))
    everything = np.concatenate(
        [arrays[f"feature_{part}"].ravel() for part in ("train", "normal", "anomaly")]
    )
    margin = 0.1 * np.ptp(everything) or 1.0
    x = np.linspace(everything.min() - margin, everything.max() + margin, 300)
    panels = canvas.panels(2, 2.6, sharex=True)
    for axes, part, title in zip(
        panels, ("normal", "anomaly"), ("normal test rows", "anomalies"), strict=True
    ):
        before, after = arrays[f"feature_{part}"]
        curves = {
            "training rows": (arrays["feature_train"], ":"),
            "as given": (before, "-"),
            "reconstructed": (after, "--"),
        }
        for colour, (values, dashes) in zip(COLOURS, curves.values(), strict=False):
            if np.ptp(values) > 0:
                axes.plot(x, scipy.stats.gaussian_kde(values)(x), dashes, color=colour)
            else:
                axes.axvline(values[0], linestyle=dashes, color=colour)
        # A collapsed reconstruction is a spike, which must not flatten the other curves.
        peaks = [np.max(line.get_ydata()) for line in axes.get_lines()]
        axes.set_ylim(0, 1.05 * min(max(peaks), 3 * max(peaks[:2])))
        axes.set(title=f"{canvas.name(dataset)}: {title}", xlabel=f"Feature {int(arrays['feature'][0]) + 1}")
        axes.set_ylabel("Density")
    canvas.legend(dict(zip(curves, panels[0].get_lines(), strict=True)))


# By kind: its subject, what draws it, the columns that it needs, and the example whose masks it shows
_CASES: dict[str, tuple[str, Callable[..., None], int, int | None]] = {
    "mask-errors": ("error under each mask on {}", _mask_errors, 1, None),
    "densities": ("a feature of {} before and after reconstruction", _densities, 1, None),
    "mask-pair": ("masks of a normal row of {}", _pair, 2, _NORMAL),
    "anomaly-masks": ("masks of one anomaly of {}", partial(_one_row, _ANOMALY), 1, _ANOMALY),
    "normal-masks": ("masks of one normal row of {}", partial(_one_row, _NORMAL), 1, _NORMAL),
}


def _drawn_cells(name: str, results: Results) -> Results:
    """Those of the first dataset that has enough columns, taking the block's `datasets` first."""
    n_columns, keys = _CASES[name][2], results.of_cells("key")
    by_dataset: dict[str, list[str]] = {
        dataset: [] for dataset in results.study.block.figures.get(name, FigureStyle()).datasets
    }
    for cell, key in zip(results.cells, keys, strict=True):
        if "example_masks" in results.artifacts.get(key, {}):
            by_dataset.setdefault(cell.dataset, []).append(cell.column)
    dataset = next((dataset for dataset, columns in by_dataset.items() if len(columns) >= n_columns), None)
    return results.where(
        lambda cell: cell.dataset == dataset and cell.column in by_dataset[cell.dataset][:n_columns]
    )


def _case(name: str, results: Results, comparison: Comparison) -> Iterator[Figure]:
    (subject, draw, _, example), label, (dataset,) = _CASES[name], results.study.label, results.datasets
    cases = {
        cell.column: results.artifacts[key]
        for cell, key in zip(results.cells, results.of_cells("key"), strict=True)
    }
    caption = [say("figures.case", name, label(dataset), results.seeds[0])]
    changes = results.by_seed("flat_mask_auc_pr") - results.by_seed("auc_pr")
    for (column, arrays), change in zip(cases.items(), changes, strict=False) if example is not None else ():
        masks = arrays["example_masks"][example]
        if np.ptp(masks) <= _FLAT_WITHIN:  # Says why the picture is all one colour
            caption.append(
                say("figures.flat_masks", label(column), masks.min(), masks.max(), over_seeds(change).number)
            )
    inches = 7.5 if draw in (_densities, _pair) else 5.5
    yield Figure(subject.format(label(dataset)), sentences(*caption), partial(draw, dataset, cases), inches)


for _name in _CASES:
    kind(_name, measure="interpretability", scope=partial(_drawn_cells, _name))(partial(_case, _name))
