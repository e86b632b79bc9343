"""The paper's network, and its importance volume. Points are on the PCA axes, in the fit's unit."""

import numpy as np
import torch
from torch import Tensor, nn

from neural_anatomy.core.volume import Volume

WIDTH = 128
HIDDEN_LAYERS = 3
FREQUENCIES = 3
OUTPUT_SHARE = 0.2  # of the normalisation constant: what an output of 1 moves a point by


class DisplacementField(nn.Module):
    """The network that takes points of the plane to the sheet. It starts as the identity.

    Args:
        scale: The paper's normalisation constant c.
        random: Seeds the initial weights.
    """

    octaves: Tensor

    def __init__(self, scale: float, random: torch.Generator) -> None:
        super().__init__()
        self.scale = scale
        self.register_buffer("octaves", torch.pi * 2.0 ** torch.arange(FREQUENCIES))
        sizes = [3 + 6 * FREQUENCIES, *[WIDTH] * HIDDEN_LAYERS, 3]
        self.layers = nn.ModuleList(map(nn.Linear, sizes, sizes[1:]))
        for layer, inputs in zip(self.layers, sizes, strict=False):
            bound = 0.0 if layer is self.layers[-1] else inputs**-0.5
            for values in layer.parameters():
                values.data.uniform_(-bound, bound, generator=random)

    def forward(self, points: Tensor) -> Tensor:
        """x + f(x), for points x of shape (..., 3)."""
        normalised = points / self.scale
        angles = (normalised[..., None] * self.octaves).flatten(-2)
        values = torch.cat([normalised, angles.sin(), angles.cos()], -1)
        *hidden, last = self.layers
        for layer in hidden:
            values = nn.functional.leaky_relu(layer(values), inplace=True)
        return points + OUTPUT_SHARE * self.scale * last(values)


class VolumeSampler:
    """Trilinear values (n,) of a volume at points (n, 3), on a device. Its edge goes on."""

    def __init__(self, volume: Volume, device: torch.device) -> None:
        matrix = np.linalg.inv(volume.ijk_to_lps)
        matrix = matrix[:3] * 2 / (np.array(volume.voxels.shape[::-1])[:, None] - 1)
        self.matrix = torch.tensor(matrix, dtype=torch.float32, device=device)
        self.voxels = torch.tensor(volume.voxels, dtype=torch.float32, device=device)[None, None]

    def __call__(self, points: Tensor) -> Tensor:
        at = (points @ self.matrix[:, :3].T + self.matrix[:, 3] - 1).view(1, 1, 1, -1, 3)
        return nn.functional.grid_sample(
            self.voxels, at, padding_mode="border", align_corners=True
        ).ravel()
