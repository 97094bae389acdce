"""What all of users' methods share: a class from their source, whose arguments are the parameters."""

import inspect
from collections.abc import Collection
from copy import deepcopy
from typing import Any

from mcm.errors import InputError
from mcm.model.randomness import seeded
from mcm.parameters import Parameter
from sweeps.fits import Setting
from sweeps.methods.base import Code, Method
from sweeps.methods.custom.arguments import CLASS_DEFAULT, REQUIRED, Argument, parameter_for
from sweeps.methods.custom.source import ClassSource
from sweeps.secrets import revealed
from sweeps.values import Params, to_json

_SUPPLIED = ("random_state", "seed", "n_features", "device")


class UserMethod(Method):
    def __init__(self, source: ClassSource, reserved: Collection[str]) -> None:
        """`reserved` names the parameters that are the sweep's own, and never reach the constructor."""
        self.source = source
        self.name, self.version, self.reference = source.name, source.version, source.reference
        self.files = source.files
        self.aliases = (source.class_name,)
        self.arguments: dict[str, Parameter] = {}  # Those of the constructor's that a study may set
        self.supplied: list[str] = []  # Those that are filled in
        self._reserved = tuple(reserved)
        self._takes_any = False
        for name, argument in inspect.signature(source.load()).parameters.items():
            if argument.kind is argument.VAR_KEYWORD:
                self._takes_any = True
            elif argument.kind is argument.VAR_POSITIONAL:
                continue
            elif name in reserved:
                raise InputError(
                    f"{self.name} takes {name}, which the sweep keeps for itself. Rename that argument."
                )
            elif name in _SUPPLIED:
                self.supplied.append(name)
            else:
                self.arguments[name] = parameter_for(argument)

    def check(self, name: str, value: Any) -> Any:
        if self._takes_any and name not in self.parameters:
            return Argument(None).check(name, value)
        return super().check(name, value)

    def setting(self, chosen: Params, protocol: str, precision: str) -> Setting:
        setting = super().setting(chosen, protocol, precision)
        for name, value in setting.params.items():
            if value == REQUIRED:
                raise InputError(
                    f"{self.name} needs {name}. Give it with --set {self.source.class_name}.{name}=VALUE."
                )
        return setting

    def given_arguments(self, params: Params) -> Params:
        """The part of a setting that is the constructor's."""
        return {name: value for name, value in params.items() if name not in self._reserved}

    def marks(self, params: Params, protocol: str, n_features: int) -> tuple[str, ...]:
        """A setting's identity spells 1 and 1.0 alike, but a class may take them for a count and a share."""
        return (to_json(self.given_arguments(params)),)

    def user_code(self, params: Params) -> list[Code]:
        return [self.source, *super().user_code(params)]

    def renew(self) -> None:
        with seeded(0):  # A module may draw numbers as it is run.
            self.source.renew()

    def construct(self, params: Params, seed: int, n_features: int, device: str) -> Any:
        """An instance with its own copy of every argument, even of a default such as `layers=[8, 4]`."""
        maker = self.source.load()
        arguments = {
            name: _own_copy(argument.default)
            for name, argument in inspect.signature(maker).parameters.items()
            if name in self.arguments and self.arguments[name].default == CLASS_DEFAULT
        }
        for name, value in self.given_arguments(params).items():
            if value != CLASS_DEFAULT:
                arguments[name] = deepcopy(revealed(name, value))
        offered = {"random_state": seed, "seed": seed, "n_features": n_features, "device": device}
        return maker(**arguments, **{name: offered[name] for name in self.supplied})


def _own_copy(default: Any) -> Any:
    is_sentinel = type(default) is object or getattr(default, "__dict__", None) == {}
    if is_sentinel:  # It is known by its identity, and holds nothing.
        return default
    try:
        return deepcopy(default)
    except TypeError:  # A lock, a file or a module
        return default
