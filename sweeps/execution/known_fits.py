"""The fits that a run need not train: those of its store, and those that it may borrow from the package."""

from collections.abc import Iterator

import pandas as pd

from sweeps.execution.own_values import OwnValues
from sweeps.fits import Fit
from sweeps.planning.arms import Design
from sweeps.planning.plan import Plan
from sweeps.store.schema import BLEND, ENSEMBLE, Delivery, results_of
from sweeps.store.selection import DONE, results_by_key
from sweeps.store.shipping import shipped_fits
from sweeps.store.store import Contents, Store


class KnownFits:
    def __init__(self, designs: list[Design], store: Store, contents: Contents) -> None:
        self._designs, self._contents = designs, contents
        # Failed fits are left out, so that they are tried again.
        stored = contents.fits[contents.fits["status"].isin(DONE)]
        self._borrowed = self._shipped_besides(stored)
        self._fits = pd.concat([stored, self._borrowed], ignore_index=True)
        self.results = results_by_key(self._fits)
        self._without_scores = set(self._fits.loc[self._fits["shipped"], "key"])
        self._skipped = set(stored.loc[stored["status"] == "skipped", "key"])

        self.own_values = OwnValues([measure for design in designs for measure in design.own_measures], store)
        self._new_own_values = self._apply_own_measures()

    def _shipped_besides(self, stored: pd.DataFrame) -> pd.DataFrame:
        """For a study with `reuse_shipped`, the package's fits count as stored."""
        datasets = [name for design in self._designs if design.study.reuse_shipped for name in design.sources]
        if not datasets:
            return stored.iloc[:0]
        shipped = shipped_fits()
        return shipped[shipped["dataset"].isin(datasets) & ~shipped["key"].isin(stored["key"])]

    def _apply_own_measures(self) -> dict[str, dict[str, float]]:
        """Before planning, since a search may go by a user's rule. Returns the values that are new."""
        fits = self._fits
        measured = pd.Series(False, index=fits.index)
        for design in self._designs:
            if design.own_measures:
                methods = {arm.method.name for arm in design.arms} | {BLEND, ENSEMBLE}
                measured |= fits["dataset"].isin(design.sources) & fits["method"].isin(methods)
        self.forget(self._without_scores.intersection(fits.loc[measured, "key"]))

        with_splits = measured & ~fits["split_key"].isin(self._contents.lost_splits)
        new = self.own_values.lacking_in(fits[with_splits], self._contents.parts)
        for key, values in new.items():
            self.results[key] = self.results[key]._replace(own={**self.results[key].own, **values})
        return new

    def forget(self, keys: set[str]) -> None:
        """These fits are trained again, once."""
        for key in keys:
            del self.results[key]
        self._without_scores -= keys
        self._skipped -= keys

    def pending(self, plan: Plan) -> list[Fit]:
        return [fit for key, fit in plan.fits.items() if key not in self.results]

    def pending_ensembles(self, plan: Plan) -> list[Fit]:
        return [fit for key, fit in plan.ensembles.items() if key not in self.results]

    def pending_blends(self, plan: Plan) -> list[Fit]:
        """One that only serves to compare the rules is not worth training shipped fits again."""
        return [
            fit
            for key, fit in plan.blends.items()
            if key not in self.results
            and (key in plan.needed_blends or self._without_scores.isdisjoint(fit.params["members"]))
        ]

    def take_unsaved(self, plan: Plan) -> Delivery:
        """What the plan builds on and the store lacks: borrowed fits, and new values of users' metrics."""
        is_planned = self._borrowed["key"].isin({*plan.fits, *plan.ensembles, *plan.blends})
        unsaved = Delivery(results_of(self._borrowed[is_planned]), own=self._new_own_values)
        self._borrowed = self._borrowed[~is_planned]
        self._new_own_values = {}
        return unsaved

    def forget_members_without_scores(self, plan: Plan) -> None:
        """Ensembles and blends need their members' scores, which shipped fits lack."""
        for pending in (self.pending_ensembles, self.pending_blends):  # An ensemble's member may be a blend.
            members = {key for fit in pending(plan) for key in fit.params["members"]}
            self.forget(self._without_scores & members)

    def skipped(self, plan: Plan) -> list[Fit]:
        return [plan.fits[key] for key in self._skipped if key in plan.fits]

    def shipped_precision(self) -> str | None:
        precisions = self._fits.loc[self._fits["shipped"], "precision"].mode()
        return None if precisions.empty else precisions[0]

    def timings(self) -> Iterator[tuple[str, str, float]]:
        """The method, dataset and seconds of each."""
        timed = self._fits[self._fits["fit_seconds"].notna() & self._fits["measure"].isna()]
        seconds = timed["fit_seconds"] + timed["score_seconds"].fillna(0)
        return zip(timed["method"].tolist(), timed["dataset"].tolist(), seconds.tolist(), strict=True)
