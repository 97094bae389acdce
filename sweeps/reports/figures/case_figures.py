"""Case studies of single rows: masks, errors and reconstructions."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.image import AxesImage
from matplotlib.ticker import MaxNLocator

from sweeps.reports.figures.canvas import Canvas, line_style, picture, style_of
from sweeps.reports.matrix import Measured
from sweeps.reports.palette import COLOURS
from sweeps.reports.picture import Picture
from sweeps.reports.table import sentences
from sweeps.reports.tables.masks import change_without_masks, has_check
from sweeps.reports.view import Artifacts, StudyView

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
    canvas.figure.colorbar(image, label=_MASK_SCALE)


def _pair(dataset: str, cases: Cases, canvas: Canvas) -> None:
    for axes, (column, arrays) in zip(canvas.panels(2, 3), cases.items(), strict=False):
        title = f"{canvas.name(column)} on {canvas.name(dataset)}"
        image = _draw_masks(axes, arrays["example_masks"][_NORMAL], title)
    canvas.figure.colorbar(image, ax=canvas.axes, label=_MASK_SCALE)


def _densities(dataset: str, cases: Cases, canvas: Canvas) -> None:
    from scipy.stats import gaussian_kde  # Takes most of a second to import.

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
                axes.plot(x, gaussian_kde(values)(x), dashes, color=colour)
            else:
                axes.axvline(values[0], linestyle=dashes, color=colour)
        # A collapsed reconstruction is a spike, which must not flatten the other curves.
        peaks = [np.max(line.get_ydata()) for line in axes.get_lines()]
        axes.set_ylim(0, 1.05 * min(max(peaks), 3 * max(peaks[:2])))
        axes.set(title=f"{canvas.name(dataset)}: {title}", xlabel=f"Feature {int(arrays['feature'][0]) + 1}")
        axes.set_ylabel("Density")
    canvas.legend(dict(zip(curves, panels[0].get_lines(), strict=True)))


class _Kind(NamedTuple):
    subject: str
    draw: Callable[[str, Cases, Canvas], None]
    n_columns: int  # That it needs
    width: float
    masks_of: int | None = None  # The example whose masks it shows


_KINDS = {
    "mask-errors": _Kind("error under each mask on {}", _mask_errors, 1, 5.5),
    "densities": _Kind("a feature of {} before and after reconstruction", _densities, 1, 7.5),
    "mask-pair": _Kind("masks of a normal row of {}", _pair, 2, 7.5, _NORMAL),
    "anomaly-masks": _Kind("masks of one anomaly of {}", partial(_one_row, _ANOMALY), 1, 5.5, _ANOMALY),
    "normal-masks": _Kind("masks of one normal row of {}", partial(_one_row, _NORMAL), 1, 5.5, _NORMAL),
}


def _flatness(view: StudyView, item: Measured, masks: np.ndarray) -> str:
    """Says why a picture of masks is all one colour, where it is."""
    if np.ptp(masks) > _FLAT_WITHIN:
        return ""
    text = (
        f"The masks of {view.label(item.cell.column)} are nearly flat: all these values lie between "
        f"{masks.min():.2f} and {masks.max():.2f}, so they single out no feature."
    )
    if has_check(view, item):
        change = change_without_masks(view, item).number
        text += f" Setting every mask to 0.5 changes its AUC-PR by {change:+z.3f}."
    return text


def case_figures(view: StudyView, artifacts: Artifacts) -> Iterator[Picture]:
    examples = (
        f"From seed {view.record.seeds[0]}. Example rows are picked by their score's rank, not by eye: "
        "the median normal row, and the anomalies at the 90th percentile (high) and the median."
    )
    drawable = [
        item for item in view.measured() if item.keys and "example_masks" in artifacts.get(item.keys[0], {})
    ]
    for name, kind in _KINDS.items():
        style = style_of(view, name)
        by_dataset: dict[str, list[Measured]] = {dataset: [] for dataset in style.datasets}
        for item in drawable:
            if item.cell.column in (style.columns or view.columns):
                by_dataset.setdefault(item.cell.dataset, []).append(item)
        usable = [items[: kind.n_columns] for items in by_dataset.values() if len(items) >= kind.n_columns]
        if not usable:
            continue
        items, dataset = usable[0], usable[0][0].cell.dataset
        cases = {item.cell.column: artifacts[item.keys[0]] for item in items}
        caption = []
        if kind.masks_of is not None:
            for item in items:
                caption.append(_flatness(view, item, cases[item.cell.column]["example_masks"][kind.masks_of]))
        subject = kind.subject.format(view.label(dataset))
        draw = partial(kind.draw, dataset, cases)
        yield picture(view, name, subject, sentences(*caption, examples), draw, width=kind.width)
