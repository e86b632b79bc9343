"""Refusing targets that belong to another scan, or to the other coordinate system."""

from collections.abc import Sequence

from neural_anatomy.core.volume import Volume
from neural_anatomy.errors import InputError
from neural_unfolding.quality.review import SWAP_HINT, shares_inside
from neural_unfolding.targets.target import Target, check_targets


def check_coverage(volume: Volume, targets: Sequence[Target]) -> None:
    """Refuse targets that lie mostly outside the volume, and say if RAS and LPS are swapped."""
    check_targets(targets)
    share, swapped = shares_inside(volume, targets)
    if share >= 0.5:
        return
    outside = f"{1 - share:.0%} of the targets lies outside the volume"
    if swapped > (0.95 if share else 0.5):
        raise InputError(f"{outside}, {SWAP_HINT}")
    raise InputError(f"{outside}: check that they come from this scan, or shorten them.")
