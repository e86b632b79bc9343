"""The paper's geometric losses."""

import torch
from scipy.spatial import cKDTree
from torch import Tensor


def nearest_samples(samples: Tensor, targets: Tensor) -> tuple[Tensor, Tensor]:
    """Equation 2, before its mean, for (m, 3) samples of the sheet and (n, 3) target points.

    Returns:
        For each target point, the index of the nearest sample, and the squared distance to it.
    """
    found = samples.detach()
    if found.is_cuda:
        nearest = torch.cat([torch.cdist(part, found).argmin(1) for part in targets.split(512)])
    else:
        tree = cKDTree(found.numpy(), 64, compact_nodes=False, balanced_tree=False)
        nearest = torch.from_numpy(tree.query(targets.numpy())[1])
    return nearest, (samples[nearest] - targets).square().sum(1)


def pair_errors(plane: Tensor, sheet: Tensor) -> Tensor:
    """Equation 4, before weights: the squared change in each pair's distance.

    Args:
        plane: (2, pairs, 3) points before the field.
        sheet: The same after it.
    """
    return ((sheet[0] - sheet[1]).norm(dim=1) - (plane[0] - plane[1]).norm(dim=1)).square()


def jacobian_errors(plane: Tensor, sheet: Tensor, kind: str) -> Tensor:
    """The paper's Jacobian regularisers, with one value for each point.

    Args:
        plane: (..., 3) points that require a gradient.
        sheet: The field at those points.
        kind: "j1" keeps the field's volume, and "j2" only keeps it from turning inside out.
    """
    rows = [torch.autograd.grad(sheet[..., c].sum(), plane, create_graph=True)[0] for c in range(3)]
    volumes = (torch.linalg.cross(rows[0], rows[1]) * rows[2]).sum(-1).ravel()
    return (1 - volumes).abs() if kind == "j1" else (-volumes).relu()
