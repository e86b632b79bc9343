"""Where a result came from: the release, the settings, the inputs' fingerprints and the edits."""

import zlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, fields
from typing import Any, TypeVar

import numpy as np

from neural_anatomy.core.volume import Volume
from neural_anatomy.settings import Settings

RELEASE = "0.2.0"  # as in pyproject.toml. Inside Slicer there is no package metadata to ask.
SAME_PLACE_MM = 0.01  # saving a scene rounds coordinates by less than this
PROBES = np.moveaxis(np.indices((4, 4, 4)), 0, -1).reshape(-1, 3) / 3  # as shares of a grid

# An input in plain values that hold no path: "checksum", the CRC-32 of its content, and
# "probes", a list of LPS points that gives its place.
Fingerprint = Mapping[str, Any]
SomeSettings = TypeVar("SomeSettings", bound=Settings)


def image_fingerprint(
    image: Volume, to_world: Callable[[np.ndarray], np.ndarray] = np.asarray
) -> Fingerprint:
    """The checksum of an image's voxels, and 64 points spread over its grid.

    Args:
        image: A scan or a mask.
        to_world: Moves LPS points (n, 3) as the image's parent transforms do, if it has any.
    """
    if np.linalg.det(image.ijk_to_lps) < 0:  # Slicer reverses such a volume on loading it
        image = image.crop((slice(None, None, -1), slice(None), slice(None)))
    checksum = 0
    for plane in image.voxels:
        checksum = zlib.crc32(plane.tobytes(), checksum)
    probes = image.to_lps(PROBES * (np.array(image.voxels.shape[::-1]) - 1))
    return {"checksum": checksum, "probes": to_world(probes).round(4).tolist()}


def curves_fingerprint(curves: Sequence[np.ndarray]) -> Fingerprint:
    """The checksum of the curves' point counts, and all their LPS points, each curve (n, 3)."""
    counts = str([len(curve) for curve in curves]).encode()
    probes = [point for curve in curves for point in np.round(curve, 4).tolist()]
    return {"checksum": zlib.crc32(counts), "probes": probes}


def same_fingerprint(first: Fingerprint | None, second: Fingerprint | None) -> bool:
    """Whether two inputs have the same content in the same place, or are both absent."""
    if first is None or second is None:
        return first is second
    return first["checksum"] == second["checksum"] and np.allclose(
        first["probes"], second["probes"], rtol=0, atol=SAME_PLACE_MM
    )


@dataclass(frozen=True, eq=False)
class Provenance:
    """What a result was made from, or is to be made from.

    Attributes:
        settings: The settings of every stage, by name.
        fingerprints: One for each input that was given, by the input's name.
        edits: What the user changed afterwards, one sentence for each change.
        release: The release that ran the last stage.
    """

    settings: Mapping[str, Any] = field(default_factory=dict)
    fingerprints: Mapping[str, Fingerprint] = field(default_factory=dict)
    edits: tuple[str, ...] = ()
    release: str = RELEASE

    def settings_of(self, kind: type[SomeSettings]) -> SomeSettings:
        """One stage's settings. One that is newer than the result takes its default."""
        names = {declared.name for declared in fields(kind)} & self.settings.keys()
        return kind(**{name: self.settings[name] for name in names})

    def same_inputs(self, other: "Provenance", *names: str) -> bool:
        """Whether both have the same inputs of these names."""
        return all(
            same_fingerprint(self.fingerprints.get(name), other.fingerprints.get(name))
            for name in names
        )

    def summary(self) -> dict[str, Any]:
        """The report's entry: the release, each input's checksum in hexadecimal, and the edits."""
        checksums = {name: f"{one['checksum']:08x}" for name, one in self.fingerprints.items()}
        return {"release": self.release, "inputs": checksums, "edits": list(self.edits)}
