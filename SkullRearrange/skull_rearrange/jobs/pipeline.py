"""The whole job: complete, refine, shape and check."""

from neural_anatomy.core.volume import Volume
from neural_anatomy.progress import Job, portion
from skull_rearrange.core.part import Design
from skull_rearrange.jobs.design import design_parts
from skull_rearrange.jobs.repair import repair_skull
from skull_rearrange.part_settings import ShapeSettings
from skull_rearrange.settings import CompleteSettings, RefineSettings

REPAIR_SHARE = 0.85  # of the time


def repair_and_design(
    skull: Volume, complete: CompleteSettings, refine: RefineSettings, shape: ShapeSettings
) -> Job[Design]:
    repair = yield from portion(repair_skull(skull, complete, refine), 0, REPAIR_SHARE)
    return (yield from portion(design_parts(repair, shape), REPAIR_SHARE, 1))
