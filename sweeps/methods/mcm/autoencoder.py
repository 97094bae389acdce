"""A control that asks whether MCM's masks do anything: its own network, without them."""

from mcm.model.config import PARAMETERS
from sweeps.methods.mcm.masked import StackedNetwork
from sweeps.values import Params

_OF_THE_MASKS = ("masking", "n_masks", "diversity", "diversity_weight", "temperature", "structure")


class Autoencoder(StackedNetwork):
    name = "autoencoder"
    description = "A control: MCM's encoder and decoder with no mask"
    own_parameters = {name: rule for name, rule in PARAMETERS.items() if name not in _OF_THE_MASKS}

    def defaults(self, protocol: str) -> Params:
        unused = {name: PARAMETERS[name].default for name in _OF_THE_MASKS}
        return super().defaults(protocol) | unused | {"masking": "none"}
