"""The image loss of both methods: each attracting voxel draws the nearest part of the sheet.

The paper sums its loss over the sheet instead. That reaches only what the sheet already cuts, and
favours swelling a vessel or showing it twice. A sum over the voxels counts each once.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy import ndimage, special
from scipy.spatial import cKDTree

from neural_anatomy.core.hounsfield import is_ct
from neural_anatomy.core.sampling import array_indices, values_at
from neural_anatomy.core.volume import Volume
from neural_anatomy.errors import InputError
from neural_unfolding.targets.target import Target, length_unit

REACH_UNITS = 30.0  # nothing farther than this from the targets' box attracts the sheet
MAX_VOXELS = 3_000_000
MAX_PROBES = 4000
SURROUND_UNITS = 8.0
# The paper's sink is 200 HU to each side with a slope of 0.06, for vessels some 360 HU above the
# brain. As a share of the contrast, it serves any modality.
SINK_WIDTH = 0.55
SINK_SLOPE = 12.0
BONE_HU = 450.0
BONE_RIM_MM = 1.2  # the blurred edge of bone has the values of a vessel,
BONE_GROWTH_MM = 3.0  # and so has the spongy bone behind it
MAX_SAMPLES = 2000
# For each image loss, the distance beyond which its pull fades, and that pull per unit of volume.
FALLOFF_AND_STIFFNESS = {"intensity": (3.0, 0.7), "mask": (10.0, 0.006)}
MAX_STIFFNESS = 1.2  # per unit length of curve, however many voxels attract
CLEARANCE_UNITS = 4.0  # a pull fades out this near to a curve, which it must not move


@dataclass(frozen=True)
class Images:
    """What an image loss may read. Masks are non-zero inside, and may have grids of their own."""

    volume: Volume
    mask: Volume | None = None  # the organ that the mask loss shows
    bone: Volume | None = None  # what the intensity loss leaves out; on CT, None finds the bone


def _target_samples(targets: Sequence[Target], unit: float) -> np.ndarray:
    points = np.concatenate([target.samples(unit) for target in targets])
    return points[:: len(points) // MAX_PROBES + 1]


def _crop_around(volume: Volume, points: np.ndarray, reach: float, name: str) -> Volume:
    """The part of a volume within `reach` mm of the points' box, thinned to MAX_VOXELS."""
    at, margin = volume.to_ijk(points), reach / volume.spacing
    low = np.floor(at.min(0) - margin).clip(0).astype(int)
    high = np.minimum(np.ceil(at.max(0) + margin) + 1, volume.voxels.shape[::-1]).astype(int)
    if (high - low < 2).any():
        raise InputError(f"The {name} lies far from the targets: check that they share a scan.")
    steps = np.ones(3, int)
    while np.prod((high - low) / steps) > MAX_VOXELS:
        steps[np.argmin(steps * volume.spacing)] += 1
    return volume.crop(tuple(map(slice, low, high, steps))[::-1])


def _dilate(volume: Volume, mask: np.ndarray, mm: float) -> np.ndarray:
    return ndimage.maximum_filter(mask, 2 * np.maximum(np.rint(mm / volume.spacing[::-1]), 1) + 1)


def _find_bone(scan: Volume, alike: np.ndarray, brightest: float, probes: np.ndarray) -> np.ndarray:
    """A mask of what is brighter than the targets in a CT, with its rim."""
    dense = scan.voxels > max(brightest, BONE_HU)
    if not dense.any():
        return np.zeros_like(dense)
    steps = max(1, round(BONE_GROWTH_MM / scan.spacing.mean()))
    bone = _dilate(scan, ndimage.binary_dilation(dense, iterations=steps, mask=alike), BONE_RIM_MM)
    targets_are_bones = values_at(scan.with_voxels(bone.view(np.uint8)), probes).mean() >= 0.5
    return np.zeros_like(bone) if targets_are_bones else bone


def _intensity_attraction(images: Images, probes: np.ndarray, unit: float) -> Volume:
    """The paper's sink about the targets' mean value, with bone left out."""
    scan = _crop_around(images.volume, probes, REACH_UNITS * unit, "volume")
    sides = SURROUND_UNITS * unit * np.r_[np.eye(3), -np.eye(3)]
    read = partial(ndimage.map_coordinates, images.volume.voxels, output=np.float32, order=1)
    indices = (array_indices(images.volume, at) for at in (probes, probes[:, None] + sides))
    on, around = (read(kji, cval=np.nan) for kji in indices)  # NaN outside the scan
    known = np.isfinite(on).any() and np.isfinite(around).any()
    contrast = abs(np.nanmean(on) - np.nanmedian(around)) if known else 0
    if not contrast > 0:
        raise InputError(
            "The targets do not stand out from their surroundings in this volume, "
            "so the intensity loss has nothing to look for."
        )
    mean, width = float(np.nanmean(on)), SINK_WIDTH * float(contrast)
    low, high = mean - width, max(mean + width, float(np.nanpercentile(on, 99)))
    values = scan.voxels.astype(np.float32)
    attraction = special.expit(SINK_SLOPE / width * np.minimum(values - low, high - values))
    if images.bone is not None:
        matrix = np.linalg.inv(images.bone.ijk_to_lps) @ scan.ijk_to_lps
        order = np.ix_([2, 1, 0, 3], [2, 1, 0, 3])
        bone = ndimage.affine_transform(
            images.bone.voxels, matrix[order], 0, values.shape, order=0, mode="grid-constant"
        )
        attraction[_dilate(scan, bone != 0, BONE_RIM_MM)] = 0
    elif is_ct(images.volume):
        attraction[_find_bone(scan, attraction > 0.5, high, probes)] = 0
    return scan.with_voxels(attraction)


def check_images(images: Images | None, image_loss: str) -> None:
    """Raise InputError if `images` lack what the named image loss reads."""
    if image_loss == "mask" and not (images and images.mask):
        raise InputError("The mask loss needs a mask of the organ to show.")
    if image_loss == "intensity" and not images:
        raise InputError("The intensity loss needs the volume.")


def attraction_map(
    images: Images | None, image_loss: str, targets: Sequence[Target]
) -> Volume | None:
    """Compute how strongly each voxel near the targets attracts the sheet.

    Args:
        images: The scan and its masks.
        image_loss: "none", "intensity" or "mask".
        targets: In LPS mm.

    Returns:
        A float32 volume from 0 to 1 around the targets, or None with no image loss.
    """
    check_images(images, image_loss)
    if images is None or image_loss == "none":
        return None
    unit = length_unit(targets)
    probes = _target_samples(targets, unit)
    if image_loss == "intensity" or images.mask is None:
        return _intensity_attraction(images, probes, unit)
    mask = _crop_around(images.mask, probes, REACH_UNITS * unit, "mask")
    if not mask.voxels.any():
        raise InputError("The mask is empty near the targets: check that they share a scan.")
    return mask.with_voxels((mask.voxels != 0).astype(np.float32))


class ImageLossSamples:
    """A seeded random sample of the attracting voxels. `points` are LPS, in the fit's unit.

    Args:
        attraction: From `attraction_map`.
        image_loss: "intensity" or "mask".
        unit: Millimetres in the fit's unit.
    """

    def __init__(self, attraction: Volume, image_loss: str, unit: float) -> None:
        self.falloff, self.stiffness = FALLOFF_AND_STIFFNESS[image_loss]
        found = np.flatnonzero(attraction.voxels > 0.5)
        chosen = np.random.default_rng(0).choice(found, min(len(found), MAX_SAMPLES), replace=False)
        ijk = np.transpose(np.unravel_index(chosen, attraction.voxels.shape)[::-1])
        self.points = attraction.to_lps(ijk) / unit
        self.stiffness *= attraction.voxel_mm3 / unit**3 * len(found) / max(len(chosen), 1)

    def weights(
        self, distances: np.ndarray, sample_uv: np.ndarray, node_uv: np.ndarray, length: float
    ) -> np.ndarray:
        """The (m,) weight of each sample's squared distance. Lengths are in the fit's unit.

        Args:
            distances: (m,) from each sample to the sheet.
            sample_uv: (m, 2) where the sheet is nearest to each.
            node_uv: (n, 2) of the targets' nodes.
            length: The total length of the targets.
        """
        clearance = np.minimum(cKDTree(node_uv).query(sample_uv)[0] / CLEARANCE_UNITS, 1)
        # The fourth power lets go sharply near a curve. With 1.5, the force falls as 1 / d^2.
        weights = self.stiffness * clearance**4 / (1 + (distances / self.falloff) ** 2) ** 1.5
        return weights * min(1.0, MAX_STIFFNESS * length / (weights.sum() + 1e-9))
