"""Cues: places where the scan shows something that one plane can hide. They are no diagnoses."""

from collections.abc import Sequence

import numpy as np
from scipy import ndimage

from neural_anatomy.core.polylines import unit_vectors
from neural_anatomy.core.volume import Volume
from neural_unfolding.fit.result import Fit
from neural_unfolding.quality.profiles import Profile, measure_lumen
from neural_unfolding.quality.rib_cues import rib_cues
from neural_unfolding.quality.signs import Sign
from neural_unfolding.reformat.axes import Axis
from neural_unfolding.reformat.structures import Tube
from neural_unfolding.targets.target import length_unit

FLATTENED_PERCENT = 27.0  # the least diameter falls by this much,
FLATTENED_RATIO = 0.67  # to under this share of the greatest,
ROUND_RATIO = 0.7  # in a lumen that is otherwise rounder than this
LEAST_VOXELS = 3.5  # and wide enough for its shape to be told
RIB_CLEARANCE_MM, CLEARANCE_UNITS = 7.0, 1.5  # an arrowhead keeps off the structure


def lumen_cues(profile: Profile, voxel: float) -> list[int]:
    """The samples where a lumen is flattened, given the scan's usual `voxel` size in mm.

    Seen on its broad side, such a lumen looks as wide as ever.
    """
    percent, healthy = profile.narrowing(profile.least), profile.reference(profile.least)
    flattened = (
        (percent >= FLATTENED_PERCENT)
        & (profile.least < FLATTENED_RATIO * profile.greatest)
        & (healthy > ROUND_RATIO * profile.reference(profile.greatest))
        & (healthy >= LEAST_VOXELS * voxel)
    )
    flattened = ndimage.binary_opening(flattened, np.ones(3))  # not a single section's slip
    diameter = round(float(np.nanmedian(profile.least)) / profile.axis.step)
    runs = ndimage.label(ndimage.maximum_filter1d(flattened, 2 * diameter + 1))[0]
    return [
        run.start + int((percent * flattened)[run].argmax())
        for (run,) in ndimage.find_objects(runs)
    ]


def _sign(kind: str, axis: Axis, along: float, clearance: float) -> Sign:
    """An arrowhead that points at a place on a curve, from above or from the left."""
    at = np.array([along - clearance, along, along + clearance])
    (behind, uv, ahead), point = axis.at(axis.uv, at), axis.at(axis.centres, at)[1]
    heading = unit_vectors((ahead - behind)[::-1] * (1, -1)) * (-1 if axis.is_reversed else 1)
    return Sign(kind, axis.target.name, point, uv - clearance * heading, heading)


def find_cues(fit: Fit, volume: Volume, tubes: Sequence[Tube]) -> list[Sign]:
    """Point to ribs that step, kink or break, and to lumens that are flattened."""
    unit, voxel, signs = length_unit(fit.targets), volume.voxel_mm3 ** (1 / 3), []
    for tube in tubes:
        if tube.kind == "rib":
            places = rib_cues(volume, tube.axis)
            signs += [_sign("rib_cue", tube.axis, along, RIB_CLEARANCE_MM) for along in places]
        elif 3 * tube.radius > LEAST_VOXELS * voxel and (profile := measure_lumen(volume, tube)):
            for at in lumen_cues(profile, voxel):
                clearance = profile.greatest[at] / 2 + CLEARANCE_UNITS * unit
                signs.append(_sign("lumen_cue", profile.axis, profile.along[at], clearance))
    return signs
