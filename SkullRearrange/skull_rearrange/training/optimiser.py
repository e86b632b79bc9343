"""Muon for the inner convolutions and Adam for the rest."""

from collections import defaultdict

import torch
from torch import nn

MOMENTUM = 0.95
WEIGHT_DECAY = 0.1


class Optimiser:
    """Muon (orthogonalised momentum) for kernels of 16 channels or more, and Adam for the rest."""

    def __init__(self, network: nn.Module) -> None:
        self.parameters = list(network.parameters())
        self.groups: dict[torch.Size, list[nn.Parameter]] = defaultdict(list)
        others: list[nn.Parameter] = []
        for values in self.parameters:
            inner = values.ndim > 1 and min(values.shape[:2]) >= 16
            (self.groups[values.shape] if inner else others).append(values)
        self.velocities = [
            group[0].new_zeros(len(group), shape[0], shape[1:].numel())
            for shape, group in self.groups.items()
        ]
        self.adam = torch.optim.Adam(others, betas=(0.9, 0.98))

    @torch.no_grad()
    def step(self, rate: float) -> None:
        """Update the parameters at this learning rate from clipped gradients, then clear those."""
        nn.utils.clip_grad_norm_(self.parameters, 2.0)
        # Clipping spreads one non-finite gradient to all, so zero them and lose only this batch.
        for values in self.parameters:
            values.grad.nan_to_num_(0, 0, 0)  # type: ignore[union-attr]
        self.adam.param_groups[0]["lr"] = rate
        self.adam.step()
        for group, velocity in zip(self.groups.values(), self.velocities, strict=True):
            gradient = torch.stack([values.grad for values in group]).flatten(2)  # type: ignore
            velocity.lerp_(gradient, 1 - MOMENTUM)
            updates = orthogonalise(gradient.lerp(velocity, MOMENTUM))
            size = 0.2 * max(updates.shape[1:]) ** 0.5  # as large as a step of Adam
            for values, update in zip(group, updates, strict=True):
                values.mul_(1 - rate * WEIGHT_DECAY).sub_(
                    update.view(values.shape), alpha=rate * size
                )
        for values in self.parameters:
            values.grad = None

    def state_dict(self) -> dict:
        """Adam's state and Muon's momentum, for a checkpoint."""
        return {"adam": self.adam.state_dict(), "velocities": self.velocities}

    def load_state_dict(self, state: dict) -> None:
        """Restore what `state_dict` returned."""
        self.adam.load_state_dict(state["adam"])
        self.velocities = state["velocities"]


def orthogonalise(matrices: torch.Tensor) -> torch.Tensor:
    """Bring every singular value of wide matrices near 1, by Newton-Schulz steps."""
    matrices = matrices / (matrices.norm(dim=(1, 2), keepdim=True) + 1e-12)
    if matrices.is_cuda:
        matrices = matrices.bfloat16()
    for _ in range(5):
        gram = matrices @ matrices.mT
        polynomial = gram.baddbmm(gram, gram, beta=-4.775, alpha=2.0315)
        matrices = matrices.baddbmm(polynomial, matrices, beta=3.4445)
    return matrices.float()
