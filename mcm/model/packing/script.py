"""The calls to torch that a user's module makes by itself, to which a pack is held in every step.

`vmap` lets Python see no tensor's values. So while a pack makes the same calls with the same arguments, it
computes what the module would, on any rows.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from mcm.model.packing.draws import ANSWERS, DRAWING_INSIDE
from mcm.model.packing.obstacles import CannotPack
from mcm.model.packing.rounding import rounded_as_alone

_HOOKS = "it puts a hook on a gradient"
_OTHER_CALLS = "it does not make the same calls to torch in every step of a pack as it does by itself"
_Attribute: Any = Tensor  # A mode sees an attribute's getter and setter as functions.
_HOOKING = {Tensor.register_hook, Tensor.register_post_accumulate_grad_hook, Tensor.retain_grad}
_OUTSIDE_A_PACK = {
    **dict.fromkeys([Tensor.backward, torch.autograd.backward, torch.autograd.grad], "it takes gradients"),
    **dict.fromkeys([_Attribute.grad.__get__, _Attribute.grad.__set__], "it uses a tensor's .grad"),
    **dict.fromkeys([_Attribute.data.__get__, _Attribute.data.__set__], "it uses a tensor's .data"),
}
# Without it, as in PyTorch 2.10, a mode cannot look inside a function. Its draws then make `vmap` raise.
_redispatch = getattr(torch.overrides, "redispatch_function", None)


@dataclass
class Script:
    """Of one call of a module, on inputs of one shape."""

    calls: list[Any] = field(default_factory=list)
    draws: list[Callable[[], Tensor]] = field(default_factory=list)  # Each uses the global generator.


class HookWatch(TorchFunctionMode):
    """Notes hooks on gradients. They belong to a module's own tensors, which a pack does not use."""

    obstacle: str | None = None  # Noted and not raised, since the user's code might catch it

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = function(*args, **kwargs or {})
        self._watch(function, result)
        return result

    def _watch(self, function: Any, result: Any) -> None:
        if function in _HOOKING or isinstance(result, torch.autograd.graph.Node):
            self.obstacle = _HOOKS

    def require_no_obstacle(self) -> None:
        if self.obstacle is not None:
            raise CannotPack(self.obstacle)


class _Scripted(HookWatch):
    """Lists the calls, and answers those that draw random numbers."""

    def __init__(self) -> None:
        super().__init__()
        self.calls: list[Any] = []

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        self.calls.append((function, self._outline(args), self._outline(list(kwargs.items()))))
        if function in _OUTSIDE_A_PACK:
            self.obstacle = self.obstacle or _OUTSIDE_A_PACK[function]
        try:
            if function in DRAWING_INSIDE and _redispatch is not None:
                with self:
                    result = _redispatch(function, types, args, kwargs)
            elif function in ANSWERS and kwargs.get("generator") is None:
                result = ANSWERS[function](self._draw, *args, **kwargs)
            else:
                result = self._call(function, args, kwargs)
        except Exception:
            # If the code goes on, one member's error would have sent all the others the same way.
            self.obstacle = self.obstacle or "it catches an error of torch's"
            raise
        self._watch(function, result)
        return result

    def _outline(self, value: Any) -> Any:
        """The value, with each tensor's shape in the place of that tensor."""
        if isinstance(value, Tensor):
            return self._outline_of_tensor(value)
        if isinstance(value, list | tuple):
            return [self._outline(part) for part in value]
        if isinstance(value, slice):
            return self._outline([value.start, value.stop, value.step])
        return value.tolist() if isinstance(value, np.ndarray) else value

    def _outline_of_tensor(self, tensor: Tensor) -> Any:
        return tensor.shape, tensor.dtype

    def _call(self, function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        return function(*args, **kwargs)

    def _draw(self, function: Callable[..., Tensor], *args: Any, **kwargs: Any) -> Tensor:
        raise NotImplementedError


class Recorder(_Scripted):
    """Writes the script of a module that runs by itself."""

    def __init__(self) -> None:
        super().__init__()
        self.script = Script(self.calls)

    def _draw(self, function: Callable[..., Tensor], *args: Any, **kwargs: Any) -> Tensor:
        ones = [torch.ones_like(value) if isinstance(value, Tensor) else value for value in args]

        def draw() -> Tensor:
            return function(*ones, **kwargs).clone()  # `normal_` and the like give the same tensor each time.

        self.script.draws.append(draw)
        return draw()


class Performer(_Scripted):
    """Follows a script under `vmap`."""

    def __init__(
        self,
        script: Script,
        drawn: Sequence[Tensor],
        batched: Tensor,
        foreign: Iterable[Tensor],
        *,
        round_as_alone: bool,
    ) -> None:
        """
        Args:
            script: What the module did by itself.
            drawn: The member's results of the script's draws.
            batched: Any tensor that is the member's own.
            foreign: The tensors of the instance that lends its code, which are no member's.
            round_as_alone: Whether to spend time on getting the module's own rounding.
        """
        super().__init__()
        self._script, self._drawn, self._batched = script, list(drawn), batched
        self._foreign = set(map(id, foreign))
        self._round_as_alone = round_as_alone

    def require_no_obstacle(self) -> None:
        super().require_no_obstacle()
        if self.calls != self._script.calls:
            raise CannotPack(_OTHER_CALLS)

    def _outline_of_tensor(self, tensor: Tensor) -> Any:
        if id(tensor) in self._foreign:
            self.obstacle = "it reaches a parameter or buffer through a list, a closure or the like"
        return super()._outline_of_tensor(tensor)

    def _call(self, function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        if function in (torch.empty, torch.empty_like):
            # It has to be the member's own, or `normal_` and the like could not fill it.
            made = function(*args, **kwargs)
            return self._batched.new_empty(made.shape, dtype=made.dtype)
        if function is Tensor.__setitem__ and _fills_by_mask(*args):
            return args[0].masked_fill_(*args[1:])
        if self._round_as_alone:
            return rounded_as_alone(function, args, kwargs)
        return function(*args, **kwargs)

    def _draw(self, function: Callable[..., Tensor], *args: Any, **kwargs: Any) -> Tensor:
        if not self._drawn:
            raise CannotPack(_OTHER_CALLS)
        return self._drawn.pop(0)


def _fills_by_mask(tensor: Tensor, index: Any, value: Any) -> bool:
    """As in `rows[chosen] = 0` with a Boolean `chosen`, which `vmap` refuses if that is a member's own."""
    is_mask = isinstance(index, Tensor) and index.dtype == torch.bool and index.shape == tensor.shape
    return is_mask and isinstance(value, int | float)
