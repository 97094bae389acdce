"""Pickles an object of a user's class together with the source, so that any process can open it."""

import io
import pickle
from importlib import import_module
from operator import attrgetter
from types import FunctionType, ModuleType
from typing import Any

import cloudpickle

from mcm.user_code.bundle import Bundle, installed_bundles


def pickled_with_source(thing: object) -> bytes:
    """`pickle.loads` gives it back. Lambdas and local functions are pickled by value."""
    file = io.BytesIO()
    _Pickler(file, pickle.HIGHEST_PROTOCOL).dump(thing)
    return file.getvalue()


class _Pickler(cloudpickle.Pickler):
    def reducer_override(self, thing: Any) -> Any:
        if isinstance(thing, ModuleType):
            module, name = thing.__name__, None
        elif isinstance(thing, type | FunctionType) and "<" not in thing.__qualname__:
            module, name = str(thing.__module__), thing.__qualname__
        else:
            return super().reducer_override(thing)
        for bundle in installed_bundles():
            if module.partition(".")[0] == bundle.package:
                return _found_in, (bundle, module, name)
        return super().reducer_override(thing)


def _found_in(bundle: Bundle, module: str, name: str | None) -> Any:
    bundle.load()
    return attrgetter(name)(import_module(module)) if name else import_module(module)
