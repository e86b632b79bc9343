"""Named, coloured segments in one or more labelmaps."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import cached_property, reduce

import numpy as np

from neural_anatomy.core.volume import Volume, bounding_box
from neural_anatomy.errors import InputError

LISTED = 12


def planes_by_value(labels: np.ndarray) -> dict[int, list[int]]:
    """For each value but 0, the k of the planes that hold it."""
    found: dict[int, list[int]] = {}
    for k, plane in enumerate(labels):
        flat = plane.ravel()
        changes = np.flatnonzero(flat[1:] != flat[:-1])  # far fewer to sort than the voxels
        for value in filter(None, np.unique(np.append(flat[changes], flat[-1])).tolist()):
            found.setdefault(int(value), []).append(k)
    return found


@dataclass(frozen=True)
class Segment:
    """One structure of a segmentation: its label value, layer and RGB colour (0 to 255)."""

    name: str
    value: int  # unique only within its layer
    layer: int
    colour: tuple[int, int, int]


@dataclass(frozen=True, eq=False)
class Segmentation:
    """Segments and their labelmaps. Overlapping segments lie in different layers."""

    layers: tuple[Volume, ...]
    segments: tuple[Segment, ...]
    notes: tuple[str, ...] = ()  # what was assumed in reading it

    def mask(self, segment: Segment) -> Volume:
        """A boolean volume on the whole grid of the segment's layer."""
        layer = self.layers[segment.layer]
        return layer.with_voxels(layer.voxels == segment.value)

    def cropped_mask(self, segment: Segment) -> Volume | None:
        """The mask within its bounding box, or None if the segment is empty."""
        planes = self._planes[segment.layer].get(segment.value)
        if not planes:
            return None
        slab = self.layers[segment.layer].crop(np.s_[planes[0] : planes[-1] + 1, :, :])
        # Plane by plane, since a mask of the whole slab can be far larger than the segment's.
        columns = reduce(np.logical_or, (plane == segment.value for plane in slab.voxels))
        cropped = slab.crop((slice(None), *bounding_box(columns[None])[1:]))
        return cropped.with_voxels(cropped.voxels == segment.value)

    @cached_property
    def _planes(self) -> list[dict[int, list[int]]]:
        return [planes_by_value(layer.voxels) for layer in self.layers]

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
