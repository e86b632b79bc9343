"""The sheet as a triangle mesh."""

import numpy as np


def grid_triangles(kept: np.ndarray) -> np.ndarray:
    """Triangulate a grid of pixels, with the triangles facing the image's viewer.

    Args:
        kept: Bool, (rows, columns). A cell gets two triangles if its four corners are kept.

    Returns:
        (n, 3) indices into the flattened grid.
    """
    at = np.arange(kept.size).reshape(kept.shape)
    quads = np.stack([at[:-1, :-1], at[1:, :-1], at[1:, 1:], at[:-1, 1:]], -1).reshape(-1, 4)
    return quads[kept.ravel()[quads].all(1)][:, [0, 1, 2, 0, 2, 3]].reshape(-1, 3)
