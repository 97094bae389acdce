"""Finds a method by its name."""

from functools import cache

from mcm.errors import unknown_name
from sweeps.methods.base import Method
from sweeps.methods.classical import classical_methods
from sweeps.methods.custom.method import CustomMethod
from sweeps.methods.deep.dagmm import Dagmm
from sweeps.methods.deep.drl import Drl
from sweeps.methods.deep.dte import DteCategorical
from sweeps.methods.deep.goad import Goad
from sweeps.methods.deep.icl import Icl
from sweeps.methods.deep.neutralad import NeutralAd
from sweeps.methods.knn_scaled import ScaledKnn
from sweeps.methods.mcm.auto import AutoMaskedCellModelling
from sweeps.methods.mcm.autoencoder import Autoencoder
from sweeps.methods.mcm.masked import MaskedCellModelling
from sweeps.methods.norm import Norm


@cache
def built_in_methods() -> dict[str, Method]:
    deep = [Dagmm(), Goad(), NeutralAd(), Icl(), DteCategorical(), Drl()]
    methods = [
        MaskedCellModelling(),
        AutoMaskedCellModelling(),
        *classical_methods(),
        ScaledKnn(),
        *deep,
        Norm(),
        Autoencoder(),
    ]
    return {method.name: method for method in methods}


def find_method(reference: str) -> Method:
    if reference.lower() in built_in_methods():
        return built_in_methods()[reference.lower()]
    if ":" in reference or ("." in reference and not reference.endswith(".py")):
        return CustomMethod(reference)
    raise unknown_name("method", reference, [*built_in_methods(), "file.py:Class"])
