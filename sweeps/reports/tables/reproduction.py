"""Ours beside the paper's: its claims, and each published cell."""

import math
from collections.abc import Mapping

import pandas as pd

from sweeps.reports import published
from sweeps.reports.table import DECIMALS, NO_VALUE, Row, Table, Value
from sweeps.reports.view import METRICS, UNTUNED, StudyView

LEAST_TOLERANCE = 0.01

# By study: the claim, and the column that must lead for it to hold.
_CLAIMS = {
    "benchmark": ("MCM has the best average", "mcm"),
    "ablation": ("Each ablated part helps", "E"),
    "masking": ("Learned masks beat the other five", "learned"),
    "diversity-weight": ("λ = 20 is the best fixed value", "20"),
    "contamination": ("MCM suffers least from contamination", "mcm"),
}


def _verdict(standing: pd.Series, leader: str) -> str:
    rivals = standing.drop(leader, errors="ignore").round(DECIMALS)
    if leader not in standing or rivals.empty or standing.isna().any():
        return "not run"
    own = round(standing[leader], DECIMALS)
    return (
        f"{'holds' if own > rivals.max() else 'fails'}: "
        f"{own:.4f} against {rivals.max():.4f} ({rivals.idxmax()})"
    )


def _by_dataset(view: StudyView, rule: str | None) -> pd.DataFrame:
    """What a claim compares: AUC-PR, or its change from the lowest contamination to the highest."""
    means = view.matrix("auc_pr", rule).shared_means()
    if view.record.name != "contamination":
        return means
    ratios = [cell.train_contamination or 0.0 for cell in view.record.cells]

    def at(ratio: float) -> pd.DataFrame:
        names = {
            item.row: item.cell.dataset for item in view.measured() if item.cell.train_contamination == ratio
        }
        return means[means.index.isin(list(names))].rename(index=names)

    return (at(max(ratios)) - at(min(ratios))).dropna()


def claims_table(views: Mapping[str, StudyView]) -> Table | None:
    rows: list[Row] = []
    notes = []
    for study, (claim, leader) in _CLAIMS.items():
        if study not in views:
            continue
        view = views[study]
        ours = _by_dataset(view, None)
        untuned = _by_dataset(view, UNTUNED).reindex(index=ours.index, columns=ours.columns)
        cells = {
            (cell.dataset, cell.column): published.printed(study, cell, "auc_pr")
            for cell in view.record.cells
        }
        paper = pd.DataFrame(math.nan, ours.index, ours.columns)
        for (dataset, column), printed in cells.items():
            if printed is not None and dataset in paper.index and column in paper.columns:
                paper.loc[dataset, column] = printed.value
        verdicts = [_verdict(means.mean(skipna=False), leader) for means in (ours, untuned, paper)]
        verdicts[2] = verdicts[2].replace("not run", NO_VALUE)
        rows.append([claim, Value.count(len(ours)), Value.count(max(0, ours.shape[1] - 1)), *verdicts])
        notes.append(f"{study}: {view.caption}")
    if not rows:
        return None
    caption = (
        "By mean AUC-PR (for contamination, its change), over the same datasets in every column, against the "
        "closest rival. As run, MCM is tuned and the baselines are not. "
        "The fixed setting is lr 0.001 and λ 20, "
        "or the grid's first value where it lacks those; to fill it in, run the study with --set lr=0.001 "
        "--set diversity_weight=20 into the same folder, then again without. "
        "A claim that holds need not be significant."
    )
    header = ["Claim", "Datasets", "Rivals", "As run", "MCM at one fixed setting", "Published cells"]
    return Table(
        "claims",
        "The paper's claims",
        caption,
        header,
        rows,
        notes,
        basis="; ".join(dict.fromkeys(views[s].basis for s in _CLAIMS if s in views)),
    )


def reproduction_table(view: StudyView) -> Table | None:
    study = view.record.name
    source = "benchmark" if study in ("tuning", "quickstart") else study
    rows: list[Row] = []
    verdicts = []
    for item in view.measured():
        for metric, label in METRICS.items():
            if (printed := published.printed(source, item.cell, metric)) is None:
                continue
            ours = item.value(metric)
            gap = ours.number - printed.value
            tolerance = LEAST_TOLERANCE if math.isnan(ours.spread) else max(ours.spread, LEAST_TOLERANCE)
            verdicts.append(NO_VALUE if ours.problem else "yes" if round(abs(gap), 9) <= tolerance else "no")
            difference = Value(gap, text=None if math.isnan(gap) else f"{gap:+.4f}")
            where: Row = [Value.count(printed.table), item.row, item.cell.column, label]
            rows.append(
                [
                    *where,
                    Value(printed.value),
                    ours,
                    difference,
                    verdicts[-1],
                    published.doubt(source, item.cell),
                ]
            )
    if not rows:
        return None
    agreement = (
        f"{verdicts.count('yes')} of {len(verdicts) - verdicts.count(NO_VALUE)} complete cells lie within"
    )
    caption = (
        f"{agreement} one standard deviation over our seeds, or {LEAST_TOLERANCE} if that is more. "
        f"{view.caption}"
    )
    if view.record.protocol != "released":
        caption += " The published cells come from the released protocol, so differences are to be expected."
    header = [
        "Table",
        "Dataset",
        "Column",
        "Metric",
        "Published",
        "Ours",
        "Difference",
        "Within spread",
        "Doubtful",
    ]
    return Table(
        f"{view.name}-reproduction",
        f"{study}: published beside measured",
        caption,
        header,
        rows,
        view.notes,
        basis=view.basis,
    )
