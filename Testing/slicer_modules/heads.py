"""Generated head CTs: the built-in skull with a tumour, or with a sunken flap."""

import numpy as np
from scipy import ndimage
from scipy.spatial.transform import Rotation

from neural_anatomy.core.sampling import downsampled
from skull_rearrange.completion.sample import whole_sample_skull

AXIS = np.array([0.85, 0.05, 0.52]) / np.linalg.norm([0.85, 0.05, 0.52])  # to the left parietal


def degreesFromAxis(points):
    cosines = points @ AXIS / np.linalg.norm(points, axis=-1).clip(1e-6)
    return np.degrees(np.arccos(cosines.clip(-1, 1)))


class Head:
    """The whole skull as a mask, the LPS point of each voxel, and the outer table on AXIS."""

    def __init__(self, step_mm=1.4):
        shares = downsampled(whole_sample_skull(), step_mm)
        self.skull = shares.with_voxels(shares.voxels > 0.5)
        everywhere = np.ones(shares.voxels.shape, bool)
        self.points = shares.centres(everywhere).reshape(*everywhere.shape, 3)
        self.degrees = degreesFromAxis(self.points)
        self.site = self.onOuterTable(AXIS)

    def onOuterTable(self, direction):
        bone = self.points[self.skull.voxels]
        along = bone @ direction
        return (
            direction * along[np.linalg.norm(bone - np.outer(along, direction), axis=1) < 1.5].max()
        )

    def ring(self, degrees, count):
        aside = np.cross(AXIS, (0, 1, 0))
        first = Rotation.from_rotvec(degrees * aside / np.linalg.norm(aside), degrees=True)
        turns = Rotation.from_rotvec(np.outer(np.arange(count) * 2 * np.pi / count, AXIS))
        return np.array([self.onOuterTable(ray) for ray in turns.apply(first.apply(AXIS))])

    def tumour(self):
        offsets = self.points - (self.site - 3 * AXIS)
        squashed = offsets + 0.5 * (offsets @ AXIS)[..., None] * AXIS
        return np.linalg.norm(squashed, axis=-1) < 19

    def withTumour(self):
        return self.asCT(self.skull.voxels | self.tumour())

    def withSunkenFlap(self, degrees=27):
        flap = self.skull.voxels & (self.degrees < degrees - 2.5)
        sunk = ndimage.shift(flap, -3 * AXIS[::-1] / self.skull.spacing[::-1], order=0)
        return self.asCT(self.skull.voxels & (self.degrees > degrees) | sunk)

    def asCT(self, bone):
        soft = (
            ndimage.gaussian_filter((bone | self.skull.voxels) * 1.0, 3 / self.skull.spacing) > 0.02
        )
        soft |= np.linalg.norm(self.points / (66, 80, 58), axis=-1) < 1
        units = np.where(bone, 1100.0, np.where(soft, 40, -1000))
        return self.skull.with_voxels(ndimage.gaussian_filter(units, 0.5).astype(np.int16))
