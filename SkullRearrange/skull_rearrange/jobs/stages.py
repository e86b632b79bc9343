"""The pipeline's stages, with the settings and the inputs that each depends on.

The command's flags, the panel's controls, the saved scene and the report are made from this table.
It imports nothing heavy, so that `--help` answers at once.
"""

from collections.abc import Iterable
from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING, Any

from neural_anatomy.settings import Settings
from skull_rearrange.part_settings import ShapeSettings
from skull_rearrange.settings import (
    BoneSettings,
    CompleteSettings,
    ContourSettings,
    RefineSettings,
    ResectSettings,
)

if TYPE_CHECKING:
    from neural_anatomy.core.provenance import Provenance


@dataclass(frozen=True)
class Stage:
    """One step of the pipeline. It runs again when its settings, inputs or an earlier stage do."""

    title: str  # heads its flags in --help
    settings: type[Settings]
    inputs: tuple[str, ...]  # the fields of `pipeline.Request` that it reads


BONE = Stage("finding the bone", BoneSettings, ("skull", "weights"))
RESECT = Stage("the resection", ResectSettings, ("outlines", "lesion", "flaps"))
COMPLETE = Stage("completing the skull", CompleteSettings, ("weights",))
REFINE = Stage("refining the missing bone", RefineSettings, ("template",))
CONTOUR = Stage("the contour", ContourSettings, ("earlier_skull",))
SHAPE = Stage("the part", ShapeSettings, ("trims", "ct", "edits"))

COARSE_STAGES = (BONE, RESECT, COMPLETE)  # up to the CoarseSkull
REPAIR_STAGES = (*COARSE_STAGES, REFINE, CONTOUR)  # up to the Repair. These need torch.
STAGES = (*REPAIR_STAGES, SHAPE)


def by_name(settings: Iterable[Settings]) -> dict[str, Any]:
    """The values of several stages' settings, as a provenance holds them."""
    return {name: value for stage in settings for name, value in asdict(stage).items()}


def are_current(stages: Iterable[Stage], made_from: "Provenance", wanted: "Provenance") -> bool:
    """Whether these stages of a result ran on the settings and inputs that are wanted now."""
    return all(
        made_from.settings_of(stage.settings) == wanted.settings_of(stage.settings)
        and made_from.same_inputs(wanted, *stage.inputs)
        for stage in stages
    )
