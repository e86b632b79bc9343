"""Signs where the sheet parts anatomy that lies together in the patient."""

from neural_anatomy.core.polylines import unit_vectors
from neural_unfolding.fit.partings import Parting
from neural_unfolding.quality.signs import Sign

CLEAR_SHARE = 0.3  # a sign stands this far into the gap,
CLEAR_MM = 5.0  # or this far, if that is less


def parted_signs(parting: Parting) -> list[Sign]:
    """An arrowhead on each side of a parting, which points to the other side."""
    headings = unit_vectors(parting.uv[::-1] - parting.uv)
    tips = parting.uv + min(CLEAR_SHARE * parting.shown_mm, CLEAR_MM) * headings
    sides = zip(parting.names, parting.points, tips, headings, strict=True)
    return [Sign("parted", *side) for side in sides]
