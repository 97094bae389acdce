"""Writes docs/reproduction.md and its figure from the shipped fits."""

import tempfile
from pathlib import Path

import pandas as pd
from jinja2 import Template
from matplotlib.figure import Figure

import sweeps
from sweeps.store.store import Store

DOCS = Path(__file__).parents[1] / "docs"
CLOSE = 0.02


def mcm_cells(out: Path, study: str) -> pd.DataFrame:
    cells = pd.read_csv(out / f"report/tables/{study}-reproduction.csv")
    return cells.query("Column == 'mcm' and Metric == 'AUC-PR'").dropna(subset="Ours").set_index("Dataset")


def page(out: Path) -> str:
    """From a store that `mcm reference` has filled."""
    fits = sweeps.load(out)

    def table(name: str) -> pd.DataFrame:
        return pd.read_csv(out / f"report/tables/{name}.csv")

    return (
        Template(Path(__file__).with_suffix(".md").read_text("utf-8"), trim_blocks=True).render(
            cells=mcm_cells(out, "published"),
            tuned=mcm_cells(out, "benchmark"),
            claims=table("claims").to_dict("records"),
            selection=table("leaderboard-selection")
            .sort_values("Label-free", ascending=False)
            .to_dict("records"),
            leaderboard=table("leaderboard-auc-pr")["Dataset"].tolist()[:-2],
            n_fits=len(fits),
            unfinished=[
                study.name
                for run in Store(out).read().runs
                for study in run.studies
                if study.waiting or not study.keys() <= set(fits["key"])
            ],
            hardware=" and ".join(sorted(set(fits["device_name"].dropna()))),
            close=CLOSE,
            number=lambda value: "–" if pd.isna(value) else f"{value:.3f}",
        )
        + "\n"
    )


def figure(out: Path) -> Figure:
    cells = mcm_cells(out, "published").sort_values("Published")
    drawing = Figure(figsize=(6.4, 4.4), layout="constrained")
    axes = drawing.subplots(subplot_kw={"xlabel": "Test AUC-PR", "xlim": (0, 1.02)})
    names = [f"{name}{' ‡' * (learned == 'no')}" for name, learned in cells["Learned"].items()]
    axes.grid(axis="y", color="#eeeeee")
    axes.plot(
        cells["Published"], names, "o", color="black", fillstyle="none", markersize=8, label="MCM, published"
    )
    axes.plot(cells["Ours"], names, "o", color="#0072B2", markersize=5, label="MCM, rerun")
    axes.plot(cells["Control"], names, "x", color="#D55E00", label="A row's length, no training")
    drawing.legend(loc="outside upper center", ncols=3)
    drawing.supxlabel("Seed 42. Settings chosen on test labels. ‡ The fit did not learn.", fontsize=8)
    return drawing


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        sweeps.reference(folder)
        (DOCS / "reproduction.md").write_text(page(Path(folder)), "utf-8")
        figure(Path(folder)).savefig(DOCS / "reproduction.png", dpi=130)
