"""Finding the head in a scan that shows much more, up to a whole body."""

from collections.abc import Iterator

import numpy as np
from scipy import fft

from neural_anatomy.core import grids
from neural_anatomy.core.sampling import downsampled
from neural_anatomy.core.volume import Volume

STEP_MM = 6.0
SCALES = (1.0, 0.8, 0.62)  # of an adult's head, down to an infant's
CAVITY_MM, VAULT_MM = 48.0, (55.0, 95.0)  # radii in an adult
HEAD_MM = 150.0  # from the middle of the cranial cavity to past the chin
CANDIDATES = 3


def head_boxes(bone: Volume) -> Iterator[tuple[slice, ...]]:
    """The (k, j, i) boxes of a bone mask that may hold the head, the likeliest first.

    A head is a shell of bone about an empty ball, which a matched filter finds at any pose.
    """
    shares = downsampled(bone, STEP_MM)
    shares = grids.padded(shares, np.ceil(VAULT_MM[1] / shares.spacing).astype(int))
    shape = shares.voxels.shape
    wrapped = np.meshgrid(*(fft.fftfreq(size, 1 / size) for size in shape), indexing="ij")
    radii = np.linalg.norm(np.stack(wrapped[::-1], -1) @ shares.ijk_to_lps[:3, :3].T, axis=-1)
    spectrum = fft.rfftn(np.sqrt(shares.voxels))  # the root lets a thin vault count
    responses = []
    for scale in SCALES:
        vault = (radii > scale * VAULT_MM[0]) & (radii < scale * VAULT_MM[1])
        cavity = radii < scale * CAVITY_MM
        kernel = vault / vault.sum() - 2 * cavity / cavity.sum()
        responses.append(scale * fft.irfftn(spectrum * fft.rfftn(kernel), shape))
    scores = np.array(responses)
    for _ in range(CANDIDATES):
        index, *kji = np.unravel_index(scores.argmax(), scores.shape)
        centre = shares.to_lps(np.array([kji[::-1]]))
        yield grids.box_around(bone, centre, SCALES[index] * HEAD_MM)
        scores[(slice(None), *grids.box_around(shares, centre, VAULT_MM[1]))] = -np.inf
