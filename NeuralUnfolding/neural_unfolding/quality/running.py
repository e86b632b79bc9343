"""Robust statistics in a window that runs along a curve."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view


def running_quantile(values: np.ndarray, before: int, after: int, share: float = 0.5) -> np.ndarray:
    """A quantile of each sample's neighbours. NaN, and what lies beyond the ends, is left out.

    Args:
        values: (n, ...) floats.
        before: How many samples before each one its window takes in.
        after: And how many after it.
        share: From 0, the least, to 1, the greatest.

    Returns:
        (n, ...) values, which are NaN where a window holds none.
    """
    padding = [(before, after)] + [(0, 0)] * (values.ndim - 1)
    padded = np.pad(values, padding, constant_values=np.nan)
    windows = np.sort(sliding_window_view(padded, before + after + 1, axis=0))
    ranks = np.rint(share * (np.isfinite(windows).sum(-1, keepdims=True) - 1)).astype(np.intp)
    return np.take_along_axis(windows, ranks.clip(0), -1)[..., 0]
