"""Runs a user's code as if nothing had run in the process before it."""

import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import numpy as np
import sklearn
import torch

from mcm.user_code.placing import Placement
from sweeps.fits import Fit
from sweeps.methods.base import Method, Outcome
from sweeps.methods.isolation import STOCK_ARITHMETIC


def as_if_alone(outcomes: Iterator[Outcome], method: Method, fits: Sequence[Fit]) -> Iterator[Outcome]:
    """`outcomes` trains those fits as it is iterated."""
    code = [piece for fit in fits for piece in method.user_code(fit.params)]
    placement = Placement({piece.version: piece.bundle for piece in code if piece.bundle}.values())
    with placement.entered(), _libraries_restored():
        method.renew()
        for outcome in outcomes:
            placement.verify()
            yield outcome


@contextmanager
def _libraries_restored() -> Iterator[None]:
    n_threads, is_deterministic = torch.get_num_threads(), torch.are_deterministic_algorithms_enabled()
    try:
        with STOCK_ARITHMETIC.in_force(), np.errstate(), sklearn.config_context(), warnings.catch_warnings():
            yield
    finally:
        torch.set_num_threads(n_threads)
        if torch.are_deterministic_algorithms_enabled() != is_deterministic:  # Setting it imports much.
            torch.use_deterministic_algorithms(is_deterministic)
