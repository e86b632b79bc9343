"""From a repaired skull to checked parts. Needs no torch, and never completes the skull again."""

from neural_anatomy.progress import Job, Progress
from skull_rearrange.core.part import Design, Implant
from skull_rearrange.core.repair import Repair
from skull_rearrange.jobs.check import check_part
from skull_rearrange.jobs.shape import shape_part
from skull_rearrange.part_settings import ShapeSettings


def design_parts(repair: Repair, settings: ShapeSettings) -> Job[Design]:
    implants, count = [], len(repair.defects)
    for number, defect in enumerate(repair.defects, 1):
        yield Progress(f"Shaping implant {number}", (number - 1) / count)
        part = shape_part(defect, repair.bone, settings)
        if part:
            yield Progress(f"Checking implant {number}", (number - 0.4) / count)
            checks = check_part(part, defect, repair.bone, settings)
            implants.append(Implant(number, defect, part, checks))
    return Design(repair, tuple(implants), settings)
