"""The weights of the energy's terms, at each stage of a fit.

No exponent here is derived from theory. Each was tuned with the weights, on the cases in
docs/unfolding-benchmarks.md. The comments say why each term rises or falls.
"""

from dataclasses import dataclass

from neural_unfolding.settings import FitSettings

TARGET_WEIGHT = 10.0
FINEST_GRID_GAIN = 2.0  # targets that need the finest grid would be missed at the usual weight
GRIP = 8.0
EDGE_WEIGHT = 2000.0
TETHER_WEIGHT = 0.2  # holds the layout while the sheet is too soft to follow the curves
LAYOUT_WEIGHT = 0.06  # what remains of it, or a small change of the curves would move the picture
REST_WEIGHT = 3.0  # the same, under a slider, so that moving it back brings the picture back
BENDING_WEIGHT = 0.25

# Powers of the strength, which rises from 0.03 to 1 as the grid gets finer.
TETHER_FADE_POWER = 8  # of 1 - strength: under 1% is left at half strength
GRIP_STRENGTH_POWER = 3  # only a fine sheet can reach the last few nodes
EDGE_STRENGTH_POWER = 0.25  # edges start at 40%, since curves must not tear even on a soft sheet
BENDING_STRENGTH_POWER = 0.4  # a divisor: the first sheets are four times stiffer, and stay smooth

# Powers of the radius ratio. Bending energy goes as 1 / radius^2, so 2 would weigh a rib's own bend
# like a vessel's. A little more also keeps the wide sheet between ribs smooth.
BENDING_RADIUS_POWER = 2.3
TETHER_RADIUS_POWER = 2  # a divisor: nodes slide in proportion to size, and the tether is quadratic


@dataclass(frozen=True)
class Weights:
    """The weight of each term of the energy. The first three are per unit length of curve."""

    target: float  # the distance from each node to the sheet
    edge: float  # the error in each edge's length in the image
    tether: float  # how far each node's uv has slid
    grip: float  # the extra pull on nodes that begin to leave the sheet, over the usual one
    distortion: float
    bending: float
    importance: str  # the kind of importance map
    radius_ratio: float


def energy_weights(
    settings: FitSettings, strength: float, radius_ratio: float, is_finest: bool, is_held: bool
) -> Weights:
    """Scale the user's weights for one round of descent.

    Args:
        settings: The user's weights.
        strength: The share of the full target weight, above 0 and up to 1.
        radius_ratio: How gently the targets bend, from `graph.radius_ratio`.
        is_finest: Whether the sheet is on the finest grid.
        is_held: Whether the nodes are held to the uv that they had before a setting changed.
    """
    target = TARGET_WEIGHT * settings.target_weight * strength
    tether = (
        REST_WEIGHT
        if is_held
        else TETHER_WEIGHT * (1 - strength) ** TETHER_FADE_POWER + LAYOUT_WEIGHT
    )
    edge = EDGE_WEIGHT * settings.distortion_weight * radius_ratio
    bending = BENDING_WEIGHT * settings.smoothness * radius_ratio**BENDING_RADIUS_POWER
    return Weights(
        target=target * FINEST_GRID_GAIN if is_finest else target,
        edge=edge * strength**EDGE_STRENGTH_POWER,
        tether=tether / radius_ratio**TETHER_RADIUS_POWER,
        grip=GRIP * strength**GRIP_STRENGTH_POWER,
        distortion=settings.distortion_weight,
        bending=bending / strength**BENDING_STRENGTH_POWER,
        importance="focused" if settings.importance == "auto" else settings.importance,
        radius_ratio=radius_ratio,
    )
