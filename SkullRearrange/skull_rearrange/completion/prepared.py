"""All that completion works out from the weights alone, kept for the next scan."""

from dataclasses import dataclass
from threading import Lock

import torch

from neural_anatomy.core.devices import choose_device
from skull_rearrange.completion.model import Model
from skull_rearrange.completion.network_inputs import NetworkInputs
from skull_rearrange.completion.posterior_fossa import PosteriorFossa
from skull_rearrange.completion.prior import ShapePrior
from skull_rearrange.completion.weights import Weights
from skull_rearrange.settings import CompleteSettings


@dataclass(frozen=True, eq=False)
class Prepared:
    """The networks, rays and shape prior of some weights, on one device."""

    weights: Weights
    device: torch.device
    model: Model
    inputs: NetworkInputs
    prior: ShapePrior
    fossa: PosteriorFossa


_lock, _last = Lock(), list[Prepared]()


def prepared(weights: Weights, device: torch.device) -> Prepared:
    """Made anew only if the weights or the device differ from the last call's."""
    with _lock:
        if not (_last and _last[0].weights is weights and _last[0].device == device):
            _last.clear()
            model = Model.from_arrays(weights, device)
            inputs, prior = NetworkInputs(model.mean_skull), ShapePrior(model.population)
            _last.append(Prepared(weights, device, model, inputs, prior, PosteriorFossa(inputs)))
        return _last[0]


def prepare(weights: Weights, settings: CompleteSettings) -> None:
    """Do that work ahead, as a caller may on another thread while it reads or finds the bone."""
    prepared(weights, choose_device(settings.device))
