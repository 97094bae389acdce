"""Works out what an entry searches: its own space or the one that it starts from, after `--set`."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from typing import Any

from mcm.errors import InputError, unknown_name
from mcm.parameters import Number
from sweeps.methods.base import Method
from sweeps.methods.capabilities import PublishedSettings
from sweeps.planning.arms import Tuning
from sweeps.planning.samplers import Sampling
from sweeps.planning.space import Space, Values
from sweeps.studies.loading import load_study
from sweeps.studies.schema import Conditional, Entry, Range, Study
from sweeps.values import distinct

Check = Callable[[Method, str, Any], Any]


@dataclass(frozen=True)
class Placed:
    """An entry, with the study whose sampler and budget it goes by."""

    label: str
    entry: Entry
    study: Study


@dataclass
class Tunings:
    check: Check
    find: Callable[[str], Method]
    studies: Collection[Study]  # All of the run
    overrides_used: set[str] = field(default_factory=set)

    def checked(self, method: Method, name: str, values: list[Any]) -> list[Any]:
        return distinct(self.check(method, name, value) for value in values)

    def own(self, placed: Placed, method: Method, overrides: dict[str, list[Any]], kept: set[str]) -> Tuning:
        """The entry's parameters and search, after the overrides. Those leave the names in `kept` alone."""
        entry = placed.entry
        stated = entry.params | ({"higher_is": entry.higher_is} if entry.higher_is else {})
        fixed = {name: self.check(method, name, value) for name, value in stated.items()}
        values = {name: self._values(method, name, given) for name, given in entry.search.items()}
        conditions = {
            name: {parent: self.checked(method, parent, wanted) for parent, wanted in given.when.items()}
            for name, given in entry.search.items()
            if not isinstance(given, list) and given.when
        }

        applied = []
        for name, key in self._overrides_for(placed.label, method, overrides).items():
            given = self.checked(method, name, overrides[key])
            if name in kept:
                continue
            applied.append(key)
            if name in values or len(given) > 1:
                fixed.pop(name, None)
                values[name] = given
            else:
                fixed[name] = given[0]

        space = Space(values, conditions)
        return Tuning(fixed, space, _sampling(placed, space), tuple(applied))

    def to_start_from(self, placed: Placed, method: Method) -> Placed:
        """The entry whose search a `start: tuned` one starts from."""
        if placed.entry.search:
            return placed
        if isinstance(method, PublishedSettings):
            home = load_study(method.tuning_study)[1]
            return Placed(method.name, home.methods[method.stands_in_for or method.name], home)

        holding_it = [study for study in self.studies if study.methods.get(placed.label) == placed.entry]
        found = self._searches_of(method, holding_it) or self._searches_of(method, self.studies)
        if len(found) != 1:
            who = "several entries search" if found else "no entry searches"
            raise InputError(
                f"{placed.label} has `start: tuned`, but {who} {method.name}. "
                f"Give {placed.label} the `search` to start from."
            )
        return found[0]

    def _searches_of(self, method: Method, studies: Collection[Study]) -> list[Placed]:
        """The different searches of that method."""
        found = {}
        for study in studies:
            for label, entry in study.methods.items():
                if entry.search and self.find(entry.method or label).name == method.name:
                    fixed = entry.params | (entry.variant if entry.start == "defaults" else {})
                    searching = entry.model_copy(update={"params": fixed})
                    found[repr([fixed, entry.search])] = Placed(label, searching, study)
        return list(found.values())

    def _values(self, method: Method, name: str, given: Range | Conditional | list[Any]) -> Values:
        if isinstance(given, list):
            return self.checked(method, name, given)
        if isinstance(given, Conditional):
            return self.checked(method, name, given.values)
        self.checked(method, name, [given.low, given.high])
        parameter = method.parameters.get(name)
        takes_whole = isinstance(parameter, Number) and parameter.whole
        return given.model_copy(update={"whole": given.whole or takes_whole})

    def _overrides_for(self, label: str, method: Method, overrides: Collection[str]) -> dict[str, str]:
        """By parameter: the override that sets it. One with the method's name wins over a bare one."""
        own_names = {name.lower() for name in (label, method.name, *method.aliases)}
        bare, named = {}, {}
        for key in overrides:
            owner, _, name = key.rpartition(".")
            if owner.lower() in own_names:
                named[name] = key
            elif not owner and name in method.parameters and (method.takes_bare_keys or name == "epochs"):
                bare[name] = key
        self.overrides_used.update(bare.values(), named.values())
        return bare | named


def _sampling(placed: Placed, space: Space) -> Sampling:
    entry, study = placed.entry, placed.study
    sampler = entry.sampler or study.sampler
    if sampler == "halving" and "epochs" in space.values:
        raise InputError(
            f"Halving sets the epochs of {placed.label} itself. Give `epochs` one value, in `params`."
        )
    has_budget = entry.budget is not None or "budget" in study.model_fields_set
    tries_all = sampler == "grid" or (sampler == "halving" and not has_budget and not space.has_range)
    return Sampling(sampler, None if tries_all else entry.budget or study.budget, study.round_size)


def unused_override(key: str, methods: dict[str, Method]) -> InputError:
    """`methods` are those of the run, by label."""
    owner, _, name = key.rpartition(".")
    if owner:
        known = dict.fromkeys(method.name for method in methods.values())
        return unknown_name(f"method in --set {key}:", owner, known)
    holders = [label for label, method in methods.items() if name in method.parameters]
    takers = [method for method in methods.values() if method.takes_bare_keys]
    if takers and not holders:
        return unknown_name(f"{takers[0].name} parameter", name, takers[0].parameters)
    holder = holders[0] if holders else "METHOD"
    return InputError(f"--set {key} reaches no method of this run. Write --set {holder}.{name}=VALUE.")
