"""The settings of the stages that turn the missing bone into files."""

from dataclasses import dataclass

from neural_anatomy.errors import InputError
from neural_anatomy.settings import Settings, setting

MAX_CASE_ID_LENGTH = 40


@dataclass(frozen=True)
class ShapeSettings(Settings):
    clearance_mm: float = setting(0.5, "gap kept between the part and the bone", limits=(0.3, 3.0))


@dataclass(frozen=True)
class ExportSettings(Settings):
    case_id: str = setting("", "a label for the parts' file names, the preview and the report")

    def __post_init__(self) -> None:
        super().__post_init__()
        if len(self.case_id) > MAX_CASE_ID_LENGTH or not self.case_id.isprintable():
            raise InputError(
                f"case_id must be one line of at most {MAX_CASE_ID_LENGTH} characters."
            )
