"""All that a user's module can keep outside its parameters and buffers.

That is whatever its attributes lead to, and the class attributes, globals, closures and default arguments of
the user's code. The members of a pack share one instance, so none of it may change, or differ between them.
"""

import inspect
import pickle
import sys
import sysconfig
from collections.abc import Iterable, Iterator, Mapping
from types import CodeType, FunctionType, GeneratorType, MethodType, ModuleType
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.utils.hooks import RemovableHandle

State = dict[str, Any]  # Values that can be compared, by the way to reach each

_PLAIN = (type(None), bool, int, float, complex, str, bytes, np.generic, torch.dtype, torch.device)
_TORCHS_OWN = frozenset(vars(nn.Module()))
_LIBRARY_FOLDERS = tuple(sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib"))
_LIBRARIES = sys.stdlib_module_names | {"torch", "numpy", "mcm", "sweeps"}


def python_state(roots: Mapping[str, Any], own_tensors: Iterable[Tensor]) -> State:
    """What can be reached from `roots`. Of `own_tensors` it holds the shapes, and of others the values."""
    own = set(map(id, own_tensors))
    state: State = {}
    visited: dict[int, Any] = {}  # It keeps them alive, so that no id is used twice.
    pending = list(roots.items())
    for path, value in pending:  # Breadth first, which names each value by its shortest path
        if isinstance(value, _PLAIN):
            state[path] = repr(value)
        elif id(value) in own:
            state[path] = value.shape, value.dtype, value.requires_grad
        elif isinstance(value, Tensor):
            state[path] = value.shape, hash(value.detach().to_dense().cpu().double().numpy().tobytes())
        elif isinstance(value, np.ndarray) and value.dtype != object:
            state[path] = value.shape, hash(value.tobytes())
        else:
            is_code = isinstance(value, type) or inspect.isroutine(value)
            state[path] = getattr(value, "__qualname__", None) if is_code else type(value).__name__
            if id(value) not in visited:
                visited[id(value)] = value
                pending += _parts(path, value)
    return state


def first_difference(one: State, other: State) -> str | None:
    return next((path for path in [*one, *other] if one.get(path) != other.get(path)), None)


def _parts(path: str, value: Any) -> Iterable[tuple[str, Any]]:
    if isinstance(value, ModuleType):
        return _attributes(path, vars(value)) if _is_users(vars(value)) else ()
    if isinstance(value, type):
        return _class_parts(value)
    if isinstance(value, FunctionType):
        return _function_parts(path, value)
    if isinstance(value, MethodType):
        return [(f"{path}.__self__", value.__self__), (f"{path}.__func__", value.__func__)]
    if isinstance(value, GeneratorType):
        return _attributes(path, inspect.getgeneratorlocals(value))
    if isinstance(value, nn.Module):
        return _module_parts(path, value)
    if type(value) in (list, tuple):
        return [(f"{path}[{position}]", item) for position, item in enumerate(value)]
    if type(value) is dict:
        return _parts(path, list(value.items()))
    if isinstance(value, set | frozenset):
        return _parts(path, sorted(value, key=repr))
    if isinstance(value, RemovableHandle):  # Its number only counts the hooks of the process.
        return ()
    return _object_parts(path, value)


def _attributes(path: str, values: Mapping[str, Any]) -> list[tuple[str, Any]]:
    return [(f"{path}.{name}", value) for name, value in values.items() if not name.startswith("__")]


def _module_parts(path: str, module: nn.Module) -> Iterator[tuple[str, Any]]:
    yield f"type({path})", type(module)
    for name, value in vars(module).items():
        if name in ("_modules", "_parameters", "_buffers"):
            yield from _attributes(path, value)
        elif name not in _TORCHS_OWN:
            yield f"{path}.{name}", value
        elif name.endswith("_hooks") and value:
            yield f"{path}.{name}", list(value.values())


def _class_parts(kind: type) -> Iterator[tuple[str, Any]]:
    for ancestor in kind.__mro__:
        home = sys.modules.get(ancestor.__module__)
        if _is_users(vars(home) if home else {"__name__": ancestor.__module__}):
            for name, value in vars(ancestor).items():
                if isinstance(value, property):
                    value = value.fget
                if not name.startswith("__") or isinstance(value, FunctionType):
                    yield f"{ancestor.__name__}.{name}", value


def _function_parts(path: str, function: FunctionType) -> Iterator[tuple[str, Any]]:
    if not _is_users(function.__globals__):
        yield f"{path}.__wrapped__", getattr(function, "__wrapped__", None)
        return
    yield from _attributes(path, vars(function))
    yield f"the defaults of {function.__name__}", (function.__defaults__, function.__kwdefaults__)
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        try:
            yield f"{name} in {path}", cell.cell_contents
        except ValueError:  # It is not assigned yet.
            continue
    for name in _names_in(function.__code__):
        if name in function.__globals__ and not name.startswith("__"):
            yield f"{name} in {path}", function.__globals__[name]


def _names_in(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names_in(constant)


def _object_parts(path: str, value: Any) -> Iterator[tuple[str, Any]]:
    """What pickle would save of it, or else its attributes."""
    yield f"type({path})", type(value)
    if callable(value) or isinstance(value, classmethod):  # It may be a decorator's work.
        yield f"{path}.__wrapped__", getattr(value, "__wrapped__", None)
    try:
        recipe = value.__reduce_ex__(pickle.DEFAULT_PROTOCOL)
    except Exception:
        recipe = ""
    if isinstance(recipe, str):
        yield from _attributes(path, getattr(value, "__dict__", {}))
        yield f"repr({path})", repr(value).partition(" at 0x")[0]  # Such as count(3)
        return
    for position, part in enumerate(recipe[1:]):
        is_items = position in (2, 3) and part is not None
        yield f"{path}[{position}]", list(part) if is_items else part


def _is_users(namespace: Mapping[str, Any]) -> bool:
    """Whether a module's globals are those of the user's own files. A library's caches are no concern."""
    if str(namespace.get("__name__")).partition(".")[0] in _LIBRARIES:
        return False
    return not str(namespace.get("__file__")).startswith(_LIBRARY_FOLDERS)
