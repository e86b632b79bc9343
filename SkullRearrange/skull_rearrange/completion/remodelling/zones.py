"""All the remodelled bone of one head, and the zones in space that it takes."""

from dataclasses import dataclass

import numpy as np
import torch
from scipy import ndimage

from skull_rearrange.bone.fields import blur, constant
from skull_rearrange.completion.defects import side_of
from skull_rearrange.completion.network_inputs import NetworkInputs, ramp
from skull_rearrange.completion.radial_profile import SOFTEN, read_chart
from skull_rearrange.completion.remodelling.healed_rims import (
    HEALED_BAND_MM,
    faintly_changed_rims,
    tapered_rims,
)
from skull_rearrange.completion.remodelling.sunken_bone import (
    FLAP_SHARE,
    SMALLEST_FLAP_MM2,
    find_defects,
)
from skull_rearrange.completion.remodelling.vault_map import (
    CELL_MM2,
    SQUARE,
    VaultMap,
    each_piece,
    pieces_holding,
    pieces_over,
)

WALL_REACH_MM = 6.0  # either side of the span, remodelled bone is set aside this far
SUNKEN_REACH_MM = 20.0  # and within a defect, this much deeper
SMALLEST_MESH_MM2 = 400.0
MESH_LAP_MM = 20.0
ROUGH_RIM_MM = 7.0
HEAPED_MM = 0.5  # above the span, and thicker than it


@dataclass(frozen=True, eq=False)
class Remodelling:
    """Bool maps of the bone that does not follow the head's contour."""

    defects: np.ndarray  # with whatever bone lies in them
    sunken: np.ndarray  # new bone or a flap, well under the contour
    rim: np.ndarray  # thinned or heaped bone around a defect
    heaped: np.ndarray  # the part of that rim which has grown thicker
    low_flaps: np.ndarray  # too little sunken to be a defect
    span: np.ndarray  # (surface, row, column): the radii in mm that the distant bone suggests

    def zones(self, inputs: NetworkInputs) -> torch.Tensor:
        """(2, z, y, x) from 0 to 1 on the coarse grid: all the remodelled bone, and the new."""
        # Bone too thin or too deep for a ray to meet may lie beside it, but not on a sound rim.
        changed, sunken = (
            region | ndimage.binary_dilation(region, iterations=3) & self.defects
            for region in (self.rim, self.sunken)
        )
        if self.sunken.any():
            sunken |= ndimage.binary_erosion(self.defects, iterations=3)
        maps = np.stack([changed | sunken, sunken, sunken | self.heaped, *self.span])
        softened = blur(constant(maps, inputs.radius.device), SOFTEN)
        changed, sunken, grown, outer, inner = read_chart(softened, inputs.uv)
        deepest = inner - WALL_REACH_MM - SUNKEN_REACH_MM * sunken
        near = ramp(outer + WALL_REACH_MM - inputs.radius) * ramp(inputs.radius - deepest)
        zones = (2 * torch.stack([changed, grown]) - 0.5).clamp(0, 1)
        return zones * near * (inputs.uv.norm(dim=-1) < 1)

    def bounds(self, vault: VaultMap) -> torch.Tensor:
        """The least outer radius in each of the prior's cells, or 0. A rim was once higher."""
        return (
            vault.profile.maps[0]
            * vault.profile.known[0]
            * (vault.pooled((self.rim & ~self.heaped)[None])[0] == 1)
        )

    def flap_failures(self, vault: VaultMap, loose: np.ndarray) -> tuple[str, ...]:
        """A sentence for each defect that sunken bone, or a map's loose bone, mostly covers."""
        return tuple(
            f"A sunken or resorbed bone flap covers {share:.0%} of a "
            f"{side_of(vault.points[defect].mean(0))} defect of about "
            f"{defect.sum() * CELL_MM2 / 100:.0f} sq cm. Outline it for resection, so that the "
            "part is made for the opening that it leaves."
            for defect in each_piece(pieces_over(self.defects, SMALLEST_FLAP_MM2))
            if (share := (self.sunken | loose)[defect].mean()) > FLAP_SHARE
        )

    def flap_warnings(self, vault: VaultMap) -> tuple[str, ...]:
        """A sentence for each flap that lies a little low."""
        depth_mm = self.span[0] - vault.radii[0]
        return tuple(
            f"About {flap.sum() * CELL_MM2 / 100:.0f} sq cm of bone "
            f"({side_of(vault.points[flap].mean(0))}) "
            f"lies {np.median(depth_mm[flap]):.0f} mm under the contour, as a flap may. It gets no "
            "part unless you outline it for resection."
            for flap in each_piece(self.low_flaps)
        )


def find_remodelling(vault: VaultMap, scanned: np.ndarray, under_metal: np.ndarray) -> Remodelling:
    """Find the bone that has left the head's contour.

    Args:
        vault: The head.
        scanned: A bool map of the rays along which the skull would lie within the scan.
        under_metal: Of the rays that met hardware. Under a mesh, the rim cannot be seen well.
    """
    defects, low_flaps, span = find_defects(vault, scanned)
    if not defects.any():
        return Remodelling(defects, defects, defects, defects, low_flaps, span)
    sunken = pieces_over(defects & ~vault.empty, 3 * CELL_MM2)
    rim = tapered_rims(vault, defects, span) | faintly_changed_rims(vault, defects)
    # Where new bone has grown, smaller spurs of it are likely all round.
    rim |= vault.mm_from(pieces_holding(defects, sunken)) < HEALED_BAND_MM
    mesh = pieces_over(ndimage.binary_closing(under_metal, SQUARE), SMALLEST_MESH_MM2)
    rim |= pieces_holding(mesh, defects) & (vault.mm_from(defects) < MESH_LAP_MM)
    # The estimate cannot put back a ridge or a hollow exactly, so less is taken from it there.
    rim &= vault.smooth | (vault.mm_from(defects) < ROUGH_RIM_MM)
    rim &= ~vault.empty & ~defects
    outer_mm, inner_mm = vault.radii - span
    heaped = rim & (np.minimum(outer_mm, outer_mm - inner_mm) > HEAPED_MM)
    return Remodelling(
        defects, sunken, rim, ndimage.binary_dilation(heaped, SQUARE) & rim, low_flaps, span
    )
