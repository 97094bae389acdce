"""The paper's case studies: Figures 2, 5, 6, 9 and 10."""

from collections.abc import Iterator

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.image import AxesImage
from matplotlib.ticker import MaxNLocator
from scipy.stats import gaussian_kde

from sweeps.reports.figures.canvas import COLOURS, Picture, finish, line_style, panels
from sweeps.reports.tables.paper_tables import Artifacts
from sweeps.reports.view import StudyView

Arrays = dict[str, np.ndarray]
_EXAMPLES = ("normal row, median score", "anomaly, 90th percentile", "anomaly, median score")
_NORMAL, _ANOMALY = 0, 1


def case_figures(view: StudyView, artifacts: Artifacts) -> Iterator[Picture]:
    found = {
        (item.cell.column, item.cell.dataset): artifacts[item.keys[0]]
        for item in view.measured()
        if item.keys and item.keys[0] in artifacts
    }
    datasets = [dataset for column, dataset in found if column == "mcm"]

    def picture(figure: Figure, number: int, title: str) -> Picture:
        caption = (
            f"From seed {view.record.seeds[0]}. Example rows are picked by their score's rank, "
            f"not by eye. {view.caption}"
        )
        if view.record.name == "interpretability":
            return finish(figure, f"figure-{number:02}", f"Figure {number}: {title}", caption, view.basis)
        return finish(figure, f"{view.name}-{number:02}", title, caption, view.basis)

    if datasets:
        first = datasets[0]
        yield picture(_radar(found["mcm", first]), 2, f"Error under each mask on {first}")
        dense = (
            "satimage-2"
            if list(view.record.datasets)[:3] == ["breastw", "satimage-2", "thyroid"]
            and "satimage-2" in datasets
            else first
        )
        yield picture(
            _densities(found["mcm", dense]), 6, f"A feature of {dense} before and after reconstruction"
        )
        if ("no-diversity", first) in found:
            figure = _with_and_without(found["mcm", first], found["no-diversity", first])
            yield picture(
                figure, 10, f"Masks of a normal row of {first}, with and without the diversity loss"
            )
    if case := found.get(("case-study", "gaussian-4d")):
        yield picture(
            _case(case, _ANOMALY), 5, "Masks of one anomaly, where features 1 and 4 normally correlate"
        )
        yield picture(_case(case, _NORMAL), 9, "Masks of one normal row, where features 1 and 4 correlate")


def _radar(arrays: Arrays) -> Figure:
    errors = arrays["example_errors"]
    angles = np.linspace(0, 2 * np.pi, errors.shape[1] + 1)
    figure, grid = panels(1, 1, (6.5, 4), subplot_kw={"projection": "polar"})
    axes = grid[0, 0]
    for index, (label, row) in enumerate(zip(_EXAMPLES, errors, strict=True)):
        axes.plot(angles, np.append(row, row[0]), label=label, **line_style(index))
    axes.set_xticks(angles[:-1], [str(mask + 1) for mask in range(errors.shape[1])])
    axes.yaxis.set_major_locator(MaxNLocator(4))
    axes.set_rlabel_position(180 / errors.shape[1])
    axes.set_title("Reconstruction error (radius) by mask (angle)")
    figure.legend(loc="outside right upper")
    return figure


def _draw_masks(axes: Axes, masks: np.ndarray, title: str) -> AxesImage:
    n_masks, n_features = masks.shape
    image = axes.imshow(
        masks,
        cmap="cividis",
        vmin=0,
        vmax=1,
        aspect="auto",
        extent=(0.5, n_features + 0.5, n_masks + 0.5, 0.5),
    )
    axes.set(title=title, xlabel="Feature", ylabel="Mask")
    for side in (axes.xaxis, axes.yaxis):
        side.set_major_locator(MaxNLocator(integer=True))
    return image


def _case(arrays: Arrays, example: int) -> Figure:
    masks, errors = arrays["example_masks"][example], arrays["example_errors"][example]
    figure, grid = panels(1, 1, (5.5, 3.6))
    axes = grid[0, 0]
    image = _draw_masks(
        axes, masks, f"Row ({', '.join(f'{cell:.2f}' for cell in arrays['example_rows'][example])})"
    )
    for (mask, feature), value in np.ndenumerate(masks):
        axes.text(
            feature + 1,
            mask + 1,
            f"{value:.2f}",
            ha="center",
            va="center",
            color="white" if value < 0.55 else "black",
        )
    axes.set_yticks(
        range(1, len(masks) + 1),
        [f"{at + 1} ({share:.0%})" for at, share in enumerate(errors / errors.sum())],
    )
    axes.set_ylabel("Mask (share of the score)")
    figure.colorbar(image, label="0 hides the feature, 1 shows it")
    return figure


def _with_and_without(diverse: Arrays, plain: Arrays) -> Figure:
    figure, grid = panels(1, 2, (8.5, 3.6))
    _draw_masks(grid[0, 0], diverse["example_masks"][_NORMAL], "With the diversity loss")
    image = _draw_masks(grid[0, 1], plain["example_masks"][_NORMAL], "Without")
    figure.colorbar(image, ax=grid[0], label="0 hides the feature, 1 shows it")
    return figure


def _densities(arrays: Arrays) -> Figure:
    everything = np.concatenate(
        [arrays[f"feature_{part}"].ravel() for part in ("train", "normal", "anomaly")]
    )
    margin = 0.1 * np.ptp(everything) or 1.0
    x = np.linspace(everything.min() - margin, everything.max() + margin, 300)
    figure, grid = panels(1, 2, (8.5, 3.2), sharex=True)
    for axes, part, title in zip(
        grid[0], ("normal", "anomaly"), ("Normal test rows", "Anomalies"), strict=True
    ):
        before, after = arrays[f"feature_{part}"]
        curves = {
            "training rows": (arrays["feature_train"], ":"),
            "before": (before, "-"),
            "after reconstruction": (after, "--"),
        }
        for colour, (label, (values, dashes)) in zip(COLOURS, curves.items(), strict=False):
            if np.ptp(values) > 0:
                axes.plot(x, gaussian_kde(values)(x), dashes, color=colour, label=label)
            else:
                axes.axvline(values[0], linestyle=dashes, color=colour, label=label)
        # A collapsed reconstruction is a spike, which must not flatten the other curves.
        peaks = [np.max(line.get_ydata()) for line in axes.get_lines()]
        axes.set_ylim(0, 1.05 * min(max(peaks), 3 * max(peaks[:2])))
        axes.set(title=title, xlabel=f"Feature {int(arrays['feature'][0]) + 1}", ylabel="Density")
    figure.legend(*grid[0, 0].get_legend_handles_labels(), loc="outside right upper")
    return figure
