"""Refusing targets that belong to another scan, or to the other coordinate system."""

from collections.abc import Sequence

from neural_anatomy.core.volume import Volume
from neural_anatomy.errors import InputError
from neural_unfolding.quality.review import SWAP_HINT, shares_inside
from neural_unfolding.targets.target import Target, check_targets


def check_coverage(volume: Volume, targets: Sequence[Target]) -> None:
    """Refuse targets that miss the volume, or mostly do but would fit with RAS and LPS swapped."""
    check_targets(targets)
    share, swapped = shares_inside(volume, targets)
    if (share < 0.5 and swapped > 0.95) or (not share and swapped > 0.5):
        raise InputError(f"{1 - share:.0%} of the targets lies outside the volume, {SWAP_HINT}")
    if not share:
        raise InputError(
            "Every target lies outside the volume: check that they come from this scan."
        )
