"""The settings of the stages that turn the missing bone into files."""

from dataclasses import dataclass, fields
from typing import Any

from neural_anatomy.errors import InputError, is_one_line
from neural_anatomy.settings import Settings, setting

MAX_CASE_ID_LENGTH = 40
SMALLEST_HOLE_MM = 1.5
LEAST_BITE_MM = 2.0
NO_MOULD = "An onlay is a sheet, and cannot be cast: switch the mould off."
FIXATIONS = ("none", "tabs", "sutures", "onlay")
# Settings by name, of the part and of the files. docs/implant-fixation.md gives their sources.
PRESETS: dict[str, dict[str, Any]] = {
    "peek": {
        "material": "PEEK",
        "thickness_mm": 4.0,
        "clearance_mm": 0.5,
        "hole_mm": 2.0,
        "hole_spacing_mm": 10.0,
        "fixation": "tabs",
        "screw_length_mm": 5.0,
    },
    "pmma": {
        "material": "PMMA",
        "thickness_mm": 4.0,
        "min_wall_mm": 3.0,
        "clearance_mm": 0.8,
        "hole_mm": 0.0,
        "fixation": "sutures",
        "mould": True,
    },
    "titanium": {
        "material": "titanium",
        "sheet_mm": 0.6,
        "flange_mm": 10.0,
        "hole_mm": 2.0,
        "hole_spacing_mm": 10.0,
        "fixation": "onlay",
        "screw_length_mm": 4.0,
    },
}


@dataclass(frozen=True)
class ShapeSettings(Settings):
    clearance_mm: float = setting(0.5, "gap kept between the part and the bone", limits=(0.3, 3.0))
    min_wall_mm: float = setting(2.0, "thinner walls are thickened inward", limits=(1.5, 5.0))
    thickness_mm: float = setting(
        0.0, "one thickness for the whole part, or 0 for the lost bone's own", limits=(0.0, 10.0)
    )
    contour_mm: float = setting(
        0.0, "raises the middle, or flattens it if negative; the rim stays", limits=(-10.0, 10.0)
    )
    hole_mm: float = setting(
        0.0, "width of the holes for drainage and sutures, or 0 for none", limits=(0.0, 6.0)
    )
    hole_spacing_mm: float = setting(10.0, "between the holes' centres", limits=(4.0, 50.0))
    hole_margin_mm: float = setting(10.0, "between the holes and the rim", limits=(3.0, 40.0))
    material: str = setting("", "what the part is to be made of, for the report")
    fixation: str = setting(
        "none",
        "an inlay with nothing, with tabs for screws or with paired suture holes, or an onlay: a "
        "sheet with a flange",
        choices=FIXATIONS,
    )
    sheet_mm: float = setting(0.6, "an onlay's thickness", limits=(0.4, 1.0))
    flange_mm: float = setting(10.0, "an onlay's width on the sound bone", limits=(5.0, 15.0))
    tab_mm: float = setting(2.0, "the thickness of an inlay's tabs and bridge", limits=(1.5, 3.0))
    screw_length_mm: float = setting(4.0, "under the screw's head", limits=(2.5, 10.0))
    screw_hole_mm: float = setting(2.0, "width of the screws' holes", limits=(1.5, 3.0))
    fixing_spacing_mm: float = setting(
        40.0, "along the rim, between screws or pairs of suture holes", limits=(20.0, 100.0)
    )
    temple_mm: float = setting(0.0, "fills a hollow temple; the rim stays", limits=(0.0, 10.0))
    handle_reach_mm: float = setting(
        30.0, "how far around a handle the part follows it", limits=(10.0, 80.0)
    )
    keep_away_mm: float = setting(
        3.0, "between the part and a curve to keep away from", limits=(1.0, 20.0)
    )
    bridge_mm: float = setting(
        0.0, "one part spans a strip of bone up to this wide, or 0 for none", limits=(0.0, 40.0)
    )
    engrave: bool = setting(False, "engrave the label, the side and an arrow on the outer face")
    label: str = setting("", "the text to engrave; the command and the panel take the case ID")

    @classmethod
    def preset(cls, name: str, **changes: Any) -> "ShapeSettings":
        """The settings for "peek", "pmma" or "titanium", with any that are given changed."""
        if name not in PRESETS:
            raise InputError(f"The preset must be one of {', '.join(PRESETS)}, not {name!r}.")
        own = {each.name for each in fields(cls)} & PRESETS[name].keys()
        return cls(**{key: PRESETS[name][key] for key in own} | changes)

    def __post_init__(self) -> None:
        super().__post_init__()
        if 0 < self.thickness_mm < self.min_wall_mm:
            raise InputError(
                f"thickness_mm must be 0, or at least min_wall_mm ({self.min_wall_mm:g}), "
                f"not {self.thickness_mm:g}."
            )
        if 0 < self.hole_mm < SMALLEST_HOLE_MM:
            raise InputError(
                f"hole_mm must be 0, or at least {SMALLEST_HOLE_MM:g}, not {self.hole_mm:g}."
            )
        if self.hole_mm and self.hole_spacing_mm < self.hole_mm + self.min_wall_mm:
            raise InputError(
                "hole_spacing_mm must leave a wall between the holes: at least "
                f"{self.hole_mm + self.min_wall_mm:g}, not {self.hole_spacing_mm:g}."
            )
        if self.has_screws and self.bite_mm < LEAST_BITE_MM:
            raise InputError(
                f"screw_length_mm must reach {LEAST_BITE_MM:g} mm into the bone: at least "
                f"{self.held_mm + LEAST_BITE_MM:g}, not {self.screw_length_mm:g}."
            )
        _check_one_line("material", self.material)
        _check_one_line("label", self.label)
        if self.engrave and not (self.label.isascii() and self.label.isprintable()):
            raise InputError(
                f"Only ASCII letters, digits and signs can be engraved, not {self.label!r}. "
                "Give another label."
            )

    @property
    def is_onlay(self) -> bool:
        """Whether the part is a sheet that lies on the bone."""
        return self.fixation == "onlay"

    @property
    def has_screws(self) -> bool:
        """Whether the part has a flange or tabs."""
        return self.fixation in ("onlay", "tabs")

    @property
    def held_mm(self) -> float:
        """The thickness of the flange or tab under a screw's head."""
        return self.sheet_mm if self.is_onlay else self.tab_mm

    @property
    def bite_mm(self) -> float:
        """How deep a screw goes into the bone."""
        return self.screw_length_mm - self.held_mm

    @property
    def wall_mm(self) -> float:
        """The least thickness that the part is given."""
        if self.is_onlay:
            return self.sheet_mm
        return self.thickness_mm or self.min_wall_mm


@dataclass(frozen=True)
class ExportSettings(Settings):
    case_id: str = setting("", "a label for the parts' file names, the preview and the report")
    mould: bool = setting(False, "also write a two-part mould for casting each part")
    bone_print: bool = setting(False, "also write the bone around each defect, for a trial fit")

    def __post_init__(self) -> None:
        super().__post_init__()
        _check_one_line("case_id", self.case_id)


def _check_one_line(name: str, text: str) -> None:
    if len(text) > MAX_CASE_ID_LENGTH or not is_one_line(text):
        raise InputError(f"{name} must be one line of at most {MAX_CASE_ID_LENGTH} characters.")
