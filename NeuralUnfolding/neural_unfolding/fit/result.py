"""The result of a fit, by any method, and its stored form."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from neural_anatomy.errors import InputError
from neural_unfolding.fit.orientation import image_directions
from neural_unfolding.fit.sheet import Sheet
from neural_unfolding.fit.soundness import check_sound
from neural_unfolding.settings import FitSettings
from neural_unfolding.targets.surfaces.vault import VAULT_VIEWS, view_axes
from neural_unfolding.targets.target import SPINE_NAME, Target, extent, length_unit

FORMAT = "neural-unfolding-fit"
FORMAT_VERSION = 1
LONGEST_MOVE = 0.25  # of the targets' extent: a curve that moved farther is fitted afresh


@dataclass(frozen=True, eq=False)
class Fit:
    """An upright sheet from uv millimetres (down, right) to LPS, and the targets on it."""

    sheet: Sheet
    targets: tuple[Target, ...]
    nodes: tuple[np.ndarray, ...]  # for each target, (n, 3) samples, evenly spaced on a curve
    uv: tuple[np.ndarray, ...]  # for each target, (n, 2) uv of its nodes
    settings: FitSettings
    device: str  # where it ran
    # (all nodes, 2): the uv before any setting was changed, to which nodes return. None is `uv`.
    rest_uv: np.ndarray | None = None
    vault_view: str | None = None  # a key of VAULT_VIEWS. Such a sheet is never turned.
    is_free_to_turn: bool = False  # about a lone upright curve, so that any side can be shown
    is_tied: bool = False  # whether its layout holds separate pieces firmly together

    @property
    def is_lone_spine(self) -> bool:
        """Whether the sheet follows a spine and nothing else."""
        return self.is_free_to_turn and self.targets[0].name == SPINE_NAME

    @property
    def directions(self) -> np.ndarray:
        """(2, 3): the patient's mean LPS directions down and across the image.

        Those of a view of the vault are in the head's own axes, however it lay in the scanner.
        """
        if self.vault_view:
            return view_axes(self.vault_view)[1:]
        return image_directions(self.sheet, np.concatenate(self.uv), length_unit(self.targets))

    def to_stored(self) -> dict[str, Any]:
        """The fit as plain values, which JSON holds without loss."""
        thickness = self.sheet.thickness
        return {
            "format": FORMAT,
            "version": FORMAT_VERSION,
            "settings": asdict(self.settings),
            "device": self.device,
            "homes": None if self.rest_uv is None else self.rest_uv.tolist(),
            **({"free_to_turn": True} if self.is_free_to_turn else {}),
            **({"tied": True} if self.is_tied else {}),
            "origin": self.sheet.origin.tolist(),
            "cell": float(self.sheet.cell),
            "coefficients": self.sheet.coefficients.tolist(),
            **({} if thickness is None else {"thickness": thickness.tolist()}),
            **({"vault_view": self.vault_view} if self.vault_view else {}),
            "targets": [
                {
                    "name": target.name,
                    "ordered": target.is_curve,
                    **({"kind": "surface"} if target.is_surface else {}),
                    **({"thickness": target.thickness.tolist()} if target.is_surface else {}),
                    "points": target.points.tolist(),
                    "bridged": target.bridged.tolist() if target.bridged.any() else [],
                    "nodes": nodes.tolist(),
                    "places": uv.tolist(),
                }
                for target, nodes, uv in zip(self.targets, self.nodes, self.uv, strict=True)
            ],
        }

    @classmethod
    def from_stored(cls, stored: Any) -> "Fit":
        """Rebuild a fit from `to_stored`'s values. Anything else raises InputError."""
        try:
            if (stored["format"], stored["version"]) != (FORMAT, FORMAT_VERSION):
                raise ValueError(f"it is version {stored['version']} of {stored['format']}")
            coefficients, targets = np.array(stored["coefficients"], float), stored["targets"]
            rows, columns, components = coefficients.shape
            if min(rows, columns) < 4 or components != 3 or not np.isfinite(coefficients).all():
                raise ValueError("its sheet is damaged")
            nodes = sum(len(target["nodes"]) for target in targets)
            origin, thickness = np.array(stored["origin"], float), stored.get("thickness")
            thickness = thickness and np.array(thickness, float).reshape(rows, columns)
            if stored.get("vault_view") not in (None, *VAULT_VIEWS):
                raise ValueError("its view of the vault is unknown")
            fit = cls(
                Sheet(coefficients, origin, float(stored["cell"]), thickness),
                tuple(
                    Target(
                        t["name"],
                        t["points"],
                        t["ordered"],
                        t["bridged"],
                        t.get("kind"),
                        t.get("thickness", 0.0),
                    )
                    for t in targets
                ),
                tuple(np.array(t["nodes"], float).reshape(-1, 3) for t in targets),
                tuple(np.array(t["places"], float).reshape(len(t["nodes"]), 2) for t in targets),
                FitSettings(**stored["settings"]),
                stored["device"],
                stored["homes"] and np.array(stored["homes"], float).reshape(nodes, 2),
                stored.get("vault_view"),
                stored.get("free_to_turn") is True,
                stored.get("tied") is True,
            )
            check_sound(fit.sheet, fit.targets, fit.nodes, fit.uv, fit.rest_uv)
        except (LookupError, TypeError, ValueError, AttributeError, OverflowError) as error:
            cause = str(error).removesuffix(".")
            raise InputError(f"This is not a saved fit that can be read: {cause}.") from error
        return fit


def can_resume(earlier: Fit, targets: Sequence[Target], settings: FitSettings) -> bool:
    """Whether these are the earlier targets, at most edited, and both fits are fast ones."""

    def outline(target: Target) -> np.ndarray:
        ends = target.points[[0, -1]] if target.is_curve else target.points[:0]
        return np.array([target.points.min(0), target.points.max(0), *ends])

    reach = LONGEST_MOVE * extent(earlier.targets)
    return (
        settings.method == earlier.settings.method == "fast"
        and len(targets) == len(earlier.targets)
        and all(
            old.kind is new.kind and np.abs(outline(old) - outline(new)).max() < reach
            for old, new in zip(earlier.targets, targets, strict=True)
        )
    )
