"""Telling from the scan what each curve runs in: a lumen, a rib, or neither."""

from dataclasses import dataclass

import numpy as np

from neural_anatomy.core.hounsfield import is_ct
from neural_anatomy.core.lookup import is_inside
from neural_anatomy.core.volume import Volume
from neural_unfolding.fit.result import Fit
from neural_unfolding.reformat.axes import Axis, find_axes
from neural_unfolding.reformat.sections import section_values
from neural_unfolding.targets.rib_names import is_rib
from neural_unfolding.targets.target import length_unit

SECTIONS = 24  # a curve is judged by this many, evenly spread
RAYS = 32
DIRECTIONS = np.array([(np.cos(a), np.sin(a)) for a in np.arange(RAYS) * 2 * np.pi / RAYS])
RADII_UNITS = np.r_[0, np.geomspace(0.4, 40, 30)]
CORTEX_HU, MARROW_HU = 250, 80  # a bone's cortex is this dense, and this much above its middle
AIR_HU, SOFT_HU = -600, 150
CLEAR_CONTRAST = 3.0  # a lumen differs from its surroundings by this many times its own variation
RIB_RADIUS_UNITS, RIB_LENGTH_UNITS, RIB_BEND_UNITS = 10.0, 60.0, (15.0, 130.0)


@dataclass(frozen=True, eq=False)
class Tube:
    """A curve, and what its usual cross-section shows."""

    axis: Axis
    kind: str  # "lumen", "rib", "bone" or "unclear"
    sign: int  # 1 if it is brighter than its surroundings, and -1 for an airway or a duct
    radius: float  # mm

    @property
    def is_bone(self) -> bool:
        """Whether the curve runs in a rib or in another bone."""
        return self.kind in ("rib", "bone")


def _judge(volume: Volume, axis: Axis, unit: float, in_hounsfield: bool) -> Tube:
    """What one curve runs in, from the median of the values on rays from it."""
    inside = np.flatnonzero(is_inside(volume, axis.centres))
    if len(inside) < 4:
        return Tube(axis, "unclear", 1, 0.0)
    chosen = inside[np.linspace(0, len(inside) - 1, SECTIONS + 2).astype(int)[1:-1]]
    radii = RADII_UNITS * unit
    offsets = DIRECTIONS[::2, None] * radii[:, None]
    rays = section_values(volume, axis.centres[chosen], axis.frames[chosen], offsets)
    middles, usual = rays[:, 0, 0], np.median(rays, axis=(0, 1))
    spread = 1.5 * np.median(np.abs(np.diff(middles))) / np.sqrt(2)
    rises = usual - usual[0]
    # The first clear change from the middle outwards is the wall. What lies beyond may be greater.
    first = int(np.argmax(np.abs(rises) >= 0.3 * np.abs(rises).max()))
    sign = -1 if rises[first] > 0 else 1
    contrast = float(np.max(-sign * rises[radii <= 3 * radii[first]]))
    radius = float(radii[np.argmax(-sign * rises >= contrast / 2)])
    if in_hounsfield and usual[0] > AIR_HU:
        reach = max(RIB_RADIUS_UNITS * unit, radius if sign > 0 else 2 * radius)
        cortex = np.median(rays[..., radii <= reach].max(2))
        if cortex > max(CORTEX_HU, usual[0] + MARROW_HU, 1.3 * usual[0]):
            beyond = (usual < SOFT_HU) & (radii > radii[usual[radii <= reach].argmax()])
            return Tube(axis, "bone", 1, float(radii[beyond].min(initial=radii[-1])))
    return Tube(axis, "lumen" if contrast > CLEAR_CONTRAST * spread else "unclear", sign, radius)


def _is_curved_like_a_rib(axis: Axis, unit: float) -> bool:
    is_long = axis.arc[-1] > RIB_LENGTH_UNITS * unit
    return is_long and RIB_BEND_UNITS[0] < axis.bend_radius / unit < RIB_BEND_UNITS[1]


def find_tubes(fit: Fit, volume: Volume) -> list[Tube]:
    """Judge each curve by its name and by its cross-sections.

    A bone has a dense rim on CT. Thick slices can blur that away, so where many curves are bones,
    the rest are too.
    """
    unit, in_hounsfield = length_unit(fit.targets), is_ct(volume)
    tubes = [_judge(volume, axis, unit, in_hounsfield) for axis in find_axes(fit)]
    bones = [tube for tube in tubes if tube.kind == "bone"]
    is_skeleton = 4 * len(bones) >= max(len(tubes), 12)
    is_thin = bool(bones) and np.median([bone.radius for bone in bones]) < RIB_RADIUS_UNITS * unit

    def kind(tube: Tube) -> str:
        if is_rib(tube.axis.target.name):
            return "rib" if in_hounsfield else "bone"
        if tube.kind == "bone" or is_skeleton:
            return "rib" if is_thin and _is_curved_like_a_rib(tube.axis, unit) else "bone"
        return tube.kind

    return [Tube(tube.axis, kind(tube), tube.sign, tube.radius) for tube in tubes]
