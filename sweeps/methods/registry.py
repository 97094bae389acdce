"""Finds a method by its name."""

from functools import cache

from mcm.errors import unknown_name
from sweeps.methods.base import Method
from sweeps.methods.classical import classical_methods
from sweeps.methods.custom.detector import UserDetector
from sweeps.methods.custom.mcm_subclass import McmSubclass, is_mcm_subclass
from sweeps.methods.custom.network import UserNetwork, is_network
from sweeps.methods.custom.source import ClassSource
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

_PUBLIC_CLASSES = {"mcm.MCM": "mcm", "mcm.AutoMCM": "mcm-auto"}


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
    """By a built-in name, by `file.py:Class`, or by a class's import path."""
    name = _PUBLIC_CLASSES.get(reference, reference.lower())
    if name in built_in_methods():
        return built_in_methods()[name]
    is_import_path = "." in reference and not reference.endswith(".py")
    if ":" not in reference and not is_import_path:
        raise unknown_name("method", reference, [*built_in_methods(), "file.py:Class"])
    source = ClassSource(reference)
    maker = source.load()
    if is_mcm_subclass(maker):
        return McmSubclass(source)
    if is_network(maker):
        return UserNetwork(source)
    return UserDetector(source)
