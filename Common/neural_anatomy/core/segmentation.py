"""Named, coloured segments in one or more labelmaps."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase

from neural_anatomy.core.volume import Volume, bounding_box
from neural_anatomy.errors import InputError

LISTED = 12


@dataclass(frozen=True)
class Segment:
    name: str
    value: int  # unique only within its layer
    layer: int
    colour: tuple[int, int, int]


@dataclass(frozen=True, eq=False)
class Segmentation:
    """Segments that overlap lie in different layers. Each layer has its own grid."""

    layers: tuple[Volume, ...]
    segments: tuple[Segment, ...]

    def mask(self, segment: Segment) -> Volume:
        """A boolean volume on the whole grid of the segment's layer."""
        layer = self.layers[segment.layer]
        return layer.with_voxels(layer.voxels == segment.value)

    def cropped_mask(self, segment: Segment) -> Volume | None:
        """The mask within its bounding box, or None if the segment is empty."""
        mask = self.mask(segment)
        if not mask.voxels.any():
            return None
        cropped = mask.crop(bounding_box(mask.voxels))
        return cropped.with_voxels(cropped.voxels.copy())

    def choose(self, terms: Sequence[str]) -> "Segmentation":
        """Keep the segments that any term names, in their own order.

        A term is a name in any case, a pattern such as "*rib*", or values such as "3,92-115".
        """
        chosen = {segment for term in terms for segment in self._matches(term.strip())}
        return Segmentation(self.layers, tuple(s for s in self.segments if s in chosen))

    def listed(self) -> str:
        """The first names and values, for a message."""
        names = [f"'{s.name}' ({s.value})" for s in self.segments[:LISTED]]
        more = len(self.segments) - LISTED
        return ", ".join(names) + (f" and {more} more" if more > 0 else "")

    def _matches(self, term: str) -> list[Segment]:
        found = [s for s in self.segments if s.name.casefold() == term.casefold()]
        if not found and re.fullmatch(r"\d+(-\d+)?(, ?\d+(-\d+)?)*", term):
            spans = [[int(end) for end in span.split("-")] for span in term.split(",")]
            found = [s for s in self.segments if any(e[0] <= s.value <= e[-1] for e in spans)]
            if len({segment.value for segment in found}) < len(found):
                raise InputError(f"Several segments have the value {term}: choose them by name.")
        found = found or [
            s for s in self.segments if fnmatchcase(s.name.casefold(), term.casefold())
        ]
        if not found:
            raise InputError(f"No segment matches '{term}': there are {self.listed()}.")
        return found
