"""The two autoencoders. Neither normalises, so a result does not depend on what else is in view."""

from itertools import pairwise

import torch
from torch import nn
from torch.nn import functional


class Residual(nn.Module):
    """A residual block of two 3x3x3 convolutions, initialised to the identity."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.first = nn.Conv3d(width, width, 3, padding=1)
        self.second = nn.Conv3d(width, width, 3, padding=1, bias=False)
        nn.init.zeros_(self.second.weight)

    def forward(self, features: torch.Tensor) -> torch.Tensor:
        """Transform features (batch, width, z, y, x), keeping their shape."""
        # On a grid no wider than the kernel, the CPU's bfloat16 gradients hold stray memory.
        if min(features.shape[2:]) <= 3:
            with torch.autocast(features.device.type, enabled=False):
                return self._add_residual(features.float())
        return self._add_residual(features)

    def _add_residual(self, features: torch.Tensor) -> torch.Tensor:
        return self.second(functional.silu(self.first(features), inplace=True)).add_(features)


class Autoencoder(nn.Module):
    """A U-Net that halves the grid from level to level, with `blocks` on the way down and up."""

    def __init__(self, widths: tuple[int, ...], blocks: tuple[tuple[int, int], ...]) -> None:
        super().__init__()
        self.encode, self.decode = (
            nn.ModuleList(
                nn.Sequential(*(Residual(width) for _ in range(counts[way])))
                for width, counts in zip(widths, blocks, strict=True)
            )
            for way in (0, 1)
        )
        self.down = nn.ModuleList(nn.Conv3d(a, b, 2, 2) for a, b in pairwise(widths))
        self.up = nn.ModuleList(nn.ConvTranspose3d(b, a, 2, 2) for a, b in pairwise(widths))

    def forward(self, features: torch.Tensor, level: int = 0) -> torch.Tensor:
        """Encode and decode features (batch, widths[level], z, y, x), keeping their shape."""
        features = self.encode[level](features)
        if level < len(self.down):
            deeper = self.forward(self.down[level](features), level + 1)
            features = self.up[level](deeper).add_(features)
        return self.decode[level](features)


COARSE_CHANNELS = 9
PRIOR_CHANNEL = 7  # the lost bone as the shape prior alone predicts it
LOGIT_GAIN = 4.0


class CompletionNetwork(nn.Module):
    """From `NetworkInputs.channels` to the logit of the lost share of each 2 mm voxel."""

    STRIDE = 16  # sizes are multiples of this, since it halves its grid four times

    def __init__(self) -> None:
        super().__init__()
        self.stem = nn.Conv3d(COARSE_CHANNELS, 16, 3, padding=1)
        self.body = Autoencoder((16, 48, 64, 96, 96), ((0, 1), (1, 1), (1, 2), (1, 1), (1, 0)))
        self.head = nn.Conv3d(16, 1, 1)
        for values in self.head.parameters():
            nn.init.zeros_(values)

    def forward(self, channels: torch.Tensor) -> torch.Tensor:
        """Logits (batch, 1, z, y, x) from channels (batch, 9, z, y, x)."""
        features = self.body(functional.silu(self.stem(channels), inplace=True))
        with torch.autocast(channels.device.type, enabled=False):
            mixed = features.float().movedim(1, -1) @ self.head.weight.flatten(1).T
        correction = (mixed + self.head.bias).movedim(-1, 1)
        return (correction + 2.5 * channels[:, PRIOR_CHANNEL, None].clamp(min=0) - 1.5) * LOGIT_GAIN


class RearrangementNetwork(nn.Module):
    """From fine bone and upsampled coarse shares to logits of the whole skull and the lost bone."""

    STRIDE = 4  # sizes and tile offsets are multiples of this
    REACH = 32  # voxels that an output can see each way, rounded up to the stride

    def __init__(self) -> None:
        super().__init__()
        self.stem = nn.Conv3d(3, 24, 4, 2, 1)
        self.body = Autoencoder((24, 48), ((1, 1), (1, 1)))
        self.head = nn.ConvTranspose3d(24, 2, 4, 2, 1)

    def forward(self, channels: torch.Tensor) -> torch.Tensor:
        """Logits (batch, 2, z, y, x) from 3 channels: fine bone, coarse bone, coarse lost bone."""
        features = self.body(functional.silu(self.stem(channels), inplace=True))
        logits = self._head(features).float()
        logits.add_(channels[:, 2:], alpha=2)[:, 0].add_(channels[:, 1], alpha=2)
        return logits.sub_(1).mul_(LOGIT_GAIN)

    def _head(self, features: torch.Tensor) -> torch.Tensor:
        """`head`, as a plain convolution for each corner of a 2x2x2 block, which is quicker."""
        taps = self.head.weight.view(-1, 2, *[2] * 6)  # in, out, then (tap, corner) for z, y and x
        kernels = taps.flip(2, 4, 6).permute(1, 3, 5, 7, 0, 2, 4, 6)
        bias = self.head.bias
        assert bias is not None
        corners = functional.conv3d(
            features, kernels.flatten(0, 3), bias.repeat_interleave(8), padding=1
        )
        batch, _, *size = corners.shape
        blocks = corners.view(batch, 2, 2, 2, 2, *size).permute(0, 1, 5, 2, 6, 3, 7, 4)
        return blocks.reshape(batch, 2, *(2 * n for n in size))[..., 1:-1, 1:-1, 1:-1]
