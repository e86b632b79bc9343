"""Everything that training produces, stored as plain arrays so that loading runs no code."""

from contextlib import AbstractContextManager
from dataclasses import dataclass

import numpy as np
import torch
from torch import nn

from neural_anatomy.errors import InputError
from skull_rearrange.completion.fossa_prior import FossaPopulation
from skull_rearrange.completion.networks import CompletionNetwork, RearrangementNetwork
from skull_rearrange.completion.prior import Population
from skull_rearrange.completion.weights import WEIGHTS_VERSION, Weights, upgraded


def new_networks() -> nn.ModuleDict:
    """The untrained networks, under the keys "complete" and "rearrange"."""
    return nn.ModuleDict({"complete": CompletionNetwork(), "rearrange": RearrangementNetwork()})


def place(networks: nn.ModuleDict, device: torch.device) -> nn.ModuleDict:
    """Move the networks to a device, in the faster channels-last memory layout."""
    return networks.to(device, memory_format=torch.channels_last_3d)  # type: ignore[call-overload]


def channels_last(values: torch.Tensor) -> torch.Tensor:
    """A tensor (batch, channel, z, y, x) in the networks' memory layout."""
    return values.contiguous(memory_format=torch.channels_last_3d)


def inference_arithmetic(device: torch.device) -> AbstractContextManager:
    """The precision in which the networks run.

    They were trained in bfloat16, which takes under half the time on a CPU that has instructions
    for it. A GPU is fast enough in full float32.
    """
    if device.type == "cuda":
        return torch.backends.cudnn.flags(enabled=True, deterministic=True, allow_tf32=False)
    capabilities: dict = getattr(torch.cpu, "get_capabilities", dict)()  # which older torch lacks
    return torch.autocast("cpu", torch.bfloat16, enabled=bool(capabilities.get("avx512_bf16")))


@dataclass(frozen=True, eq=False)
class Model:
    """The trained networks, the mean skull (z, y, x) and the shape priors' statistics."""

    networks: nn.ModuleDict
    mean_skull: torch.Tensor
    population: Population
    fossa: FossaPopulation
    band_scale: float  # half the 90% band of the outer surface, in units of `Estimate.uncertainty`

    def to_arrays(self) -> dict[str, np.ndarray]:
        """The model as named arrays for a weights file, most of them in half precision."""
        tensors = {
            **self.networks.state_dict(),
            **{f"population.{name}": values for name, values in vars(self.population).items()},
            "mean_skull": self.mean_skull,
        }
        arrays = {name: values.cpu().half().numpy() for name, values in tensors.items()}
        arrays |= {
            f"fossa.{name}": values.astype(np.float16) for name, values in vars(self.fossa).items()
        }
        # Half precision would move a radius of 80 mm in steps of 0.06 mm.
        arrays["population.mean"] = self.population.mean.cpu().numpy()
        return arrays | {
            "band_scale": np.array(self.band_scale),
            "version": np.array(WEIGHTS_VERSION),
        }

    @classmethod
    def from_arrays(cls, arrays: Weights, device: torch.device) -> "Model":
        """Load weights of any released version. Raises InputError if they are not finite."""
        arrays = upgraded(arrays)
        if not all(np.isfinite(values).all() for values in arrays.values()):
            raise InputError("The weights are damaged: they hold NaN or infinite values.")

        def tensor(name: str) -> torch.Tensor:
            return torch.from_numpy(arrays[name]).float().to(device)

        networks = new_networks()
        networks.load_state_dict({name: tensor(name) for name in networks.state_dict()})
        population = Population(*(tensor(f"population.{n}") for n in ("mean", "modes", "usable")))
        networks = place(networks, device).requires_grad_(False)
        fossa = FossaPopulation(arrays["fossa.mean"], arrays["fossa.modes"])
        return cls(networks, tensor("mean_skull"), population, fossa, float(arrays["band_scale"]))
