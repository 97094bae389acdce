"""Finds a method by its name."""

from collections.abc import Collection
from functools import cache

from mcm.errors import InputError, unknown_name
from mcm.user_code.fresh import process_restored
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
from sweeps.methods.deep.tccm import Tccm
from sweeps.methods.dte_np import DteNonParametric
from sweeps.methods.gmm import MixtureEnsemble
from sweeps.methods.knn_scaled import ScaledKnn
from sweeps.methods.mcm.auto import AutoMaskedCellModelling
from sweeps.methods.mcm.autoencoder import Autoencoder
from sweeps.methods.mcm.masked import MaskedCellModelling
from sweeps.methods.norm import Norm

_PUBLIC_CLASSES = {"mcm.MCM": "mcm", "mcm.AutoMCM": "mcm-auto"}


@cache
def built_in_methods() -> dict[str, Method]:
    deep = [Dagmm(), Goad(), NeutralAd(), Icl(), DteCategorical(), Drl(), Tccm()]
    methods = [
        MaskedCellModelling(),
        AutoMaskedCellModelling(),
        *classical_methods(),
        ScaledKnn(),
        DteNonParametric(),
        MixtureEnsemble(),
        *deep,
        Norm(),
        Autoencoder(),
    ]
    return {method.name: method for method in methods}


def find_method(reference: str, files: Collection[str] = ()) -> Method:
    """By a built-in name, by `file.py:Class`, or by a class's import path. `files` are data that it opens."""
    name = _PUBLIC_CLASSES.get(reference, reference.lower())
    if name in built_in_methods():
        if files:
            raise InputError(f"{name} is built in, and opens no files. Take `files` out of its entry.")
        return built_in_methods()[name]
    is_import_path = "." in reference and not reference.endswith(".py")
    if ":" not in reference and not is_import_path:
        raise unknown_name("method", reference, [*built_in_methods(), "file.py:Class"])
    with process_restored():  # What one file sets as it is run must not reach another method's fits.
        source = ClassSource(reference, files)
        maker = source.load()
        if is_mcm_subclass(maker):
            return McmSubclass(source)
        if is_network(maker):
            return UserNetwork(source)
        return UserDetector(source)
