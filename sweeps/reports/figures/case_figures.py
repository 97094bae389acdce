"""Case studies of single rows: masks, errors and reconstructions."""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
from matplotlib.axes import Axes
from matplotlib.image import AxesImage
from matplotlib.ticker import MaxNLocator

from sweeps.reports.figures.canvas import COLOURS, Canvas, line_style, picture, style_of
from sweeps.reports.picture import Picture
from sweeps.reports.view import Artifacts, StudyView

Arrays = dict[str, np.ndarray]
Cases = dict[str, Arrays]  # One dataset's, by column
_EXAMPLES = ("median normal", "high anomaly", "median anomaly")
_NORMAL, _ANOMALY = 0, 1
_MASK_SCALE = "0 hides the feature, 1 shows it"


def _radar(dataset: str, cases: Cases, canvas: Canvas) -> None:
    errors = next(iter(cases.values()))["example_errors"]
    angles = np.linspace(0, 2 * np.pi, errors.shape[1] + 1)
    (axes,) = canvas.panels(1, min(4, canvas.width), subplot_kw={"projection": "polar"})
    lines = {
        label: axes.plot(angles, np.append(row, row[0]), **line_style(index))[0]
        for index, (label, row) in enumerate(zip(_EXAMPLES, errors, strict=True))
    }
    axes.set_xticks(angles[:-1], [str(mask + 1) for mask in range(errors.shape[1])])
    axes.set_ylim(bottom=0)
    axes.yaxis.set_major_locator(MaxNLocator(4))
    axes.set(rlabel_position=180 / errors.shape[1], title=canvas.name(dataset))
    axes.set_xlabel("Mask (angle), reconstruction error (radius)")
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
    labelled = masks.shape[1] <= 1.5 * canvas.width
    cells = f"\nrow ({', '.join(f'{cell:.2f}' for cell in row)})" * labelled
    image = _draw_masks(axes, masks, canvas.name(dataset) + cells)
    for (mask, feature), value in np.ndenumerate(masks) if labelled else ():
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


# By kind: the subject, how it is drawn, the columns that it needs, and its width
_FIGURES: dict[str, tuple[str, Callable[[str, Cases, Canvas], None], int, float]] = {
    "mask-errors": ("error under each mask on {}", _radar, 1, 5.5),
    "densities": ("a feature of {} before and after reconstruction", _densities, 1, 7.5),
    "mask-pair": ("masks of a normal row of {}", _pair, 2, 7.5),
    "anomaly-masks": ("masks of one anomaly of {}", partial(_one_row, _ANOMALY), 1, 5.5),
    "normal-masks": ("masks of one normal row of {}", partial(_one_row, _NORMAL), 1, 5.5),
}


def case_figures(view: StudyView, artifacts: Artifacts) -> Iterator[Picture]:
    caption = (
        f"From seed {view.record.seeds[0]}. Example rows are picked by their score's rank, not by eye: "
        "the median normal row, and the anomalies at the 90th percentile (high) and the median. "
        f"{view.text.caption}"
    )
    for kind, (subject, draw, n_columns, width) in _FIGURES.items():
        style = style_of(view, kind)
        by_dataset: dict[str, Cases] = {}
        for item in view.measured():
            arrays = artifacts.get(item.keys[0], {}) if item.keys else {}
            if "example_masks" in arrays and item.cell.column in (style.columns or view.columns):
                by_dataset.setdefault(item.cell.dataset, {})[item.cell.column] = arrays
        usable = [
            name for name in [*style.datasets, *by_dataset] if len(by_dataset.get(name, ())) >= n_columns
        ]
        if usable:
            title, chosen = (
                subject.format(view.label(usable[0])),
                partial(draw, usable[0], by_dataset[usable[0]]),
            )
            yield picture(view, kind, title, caption, chosen, width=width)
