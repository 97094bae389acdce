"""Keeps what one fit, or a user's file, sets for the whole process from reaching another fit."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Self

import torch

from mcm.model.randomness import seeded
from mcm.user_code.guard import built_ins_protected


@dataclass(frozen=True)
class Arithmetic:
    """Torch's global switches that move results. Scripts often set them in their first lines."""

    default_dtype: torch.dtype = torch.float32
    product_precision: str = "highest"

    @classmethod
    def current(cls) -> Self:
        try:
            product_precision = torch.get_float32_matmul_precision()
        except RuntimeError:  # It has no answer if the precision was lowered for one backend alone.
            product_precision = "high"
        return cls(torch.get_default_dtype(), product_precision)

    @contextmanager
    def in_force(self) -> Iterator[None]:
        before = self.current()
        self._set()
        try:
            yield
        finally:
            before._set()

    def _set(self) -> None:
        torch.set_default_dtype(self.default_dtype)
        torch.set_float32_matmul_precision(self.product_precision)


STOCK_ARITHMETIC = Arithmetic()


@contextmanager
def isolated(seed: int, device: str, arithmetic: Arithmetic = STOCK_ARITHMETIC) -> Iterator[None]:
    """Seeds the global generators, and keeps what a fit changes from the next fit, or from a notebook.

    That is their states, torch's arithmetic and its switch for gradients, and the built-in methods.
    """
    with seeded(seed, device), arithmetic.in_force(), torch.enable_grad(), built_ins_protected():
        yield
