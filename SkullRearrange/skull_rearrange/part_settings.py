"""The settings of the stages that turn the missing bone into files."""

from dataclasses import dataclass

from neural_anatomy.errors import InputError, is_one_line
from neural_anatomy.settings import Settings, setting

MAX_CASE_ID_LENGTH = 40
SMALLEST_HOLE_MM = 1.5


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

    @property
    def wall_mm(self) -> float:
        """The least thickness that the part is given."""
        return self.thickness_mm or self.min_wall_mm


@dataclass(frozen=True)
class ExportSettings(Settings):
    case_id: str = setting("", "a label for the parts' file names, the preview and the report")
    mould: bool = setting(False, "also write a two-part mould for casting each part")
    bone_print: bool = setting(False, "also write the bone around each defect, for a trial fit")

    def __post_init__(self) -> None:
        super().__post_init__()
        if len(self.case_id) > MAX_CASE_ID_LENGTH or not is_one_line(self.case_id):
            raise InputError(
                f"case_id must be one line of at most {MAX_CASE_ID_LENGTH} characters."
            )
