"""Finds a method by its name."""

from functools import cache

from mcm.errors import unknown_name
from sweeps.methods.base import Method
from sweeps.methods.classical import classical_methods
from sweeps.methods.custom import CustomMethod
from sweeps.methods.dagmm import Dagmm
from sweeps.methods.drl import Drl
from sweeps.methods.dte import DteCategorical
from sweeps.methods.goad import Goad
from sweeps.methods.icl import Icl
from sweeps.methods.masked import AutoMaskedCellModelling, MaskedCellModelling
from sweeps.methods.neutralad import NeutralAd


@cache
def built_in_methods() -> dict[str, Method]:
    deep = [Dagmm(), Goad(), NeutralAd(), Icl(), DteCategorical(), Drl()]
    methods = [MaskedCellModelling(), AutoMaskedCellModelling(), *classical_methods(), *deep]
    return {method.name: method for method in methods}


def find_method(reference: str) -> Method:
    if reference.lower() in built_in_methods():
        return built_in_methods()[reference.lower()]
    if ":" in reference or ("." in reference and not reference.endswith(".py")):
        return CustomMethod(reference)
    raise unknown_name("method", reference, [*built_in_methods(), "file.py:Class"])
