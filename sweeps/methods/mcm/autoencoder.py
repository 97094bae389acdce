"""A control that asks whether MCM's masks do anything: its own network, without them."""

from mcm.model.config import PARAMETERS
from sweeps.fits import Params
from sweeps.methods.mcm.masked import MaskedCellModelling

_OF_THE_MASKS = ("masking", "n_masks", "diversity", "diversity_weight", "temperature", "structure")


class Autoencoder(MaskedCellModelling):
    name = "autoencoder"
    description = "A control: MCM's encoder and decoder with no mask"
    own_parameters = {name: rule for name, rule in PARAMETERS.items() if name not in _OF_THE_MASKS}
    measures = ("latency",)
    tuning_study = None
    takes_bare_keys = False

    def simplify(self, params: Params) -> Params:
        unused = {name: PARAMETERS[name].default for name in _OF_THE_MASKS}
        return super().simplify(params | unused | {"masking": "none"})
