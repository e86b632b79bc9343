"""What the pipeline adds for a resection, once the skull is completed: warnings, and a guide."""

from dataclasses import replace
from weakref import WeakKeyDictionary

from neural_anatomy.progress import Job, Progress
from skull_rearrange.bone.scanned_bone import Resection
from skull_rearrange.checks.cut import cut_warnings
from skull_rearrange.checks.design import Design
from skull_rearrange.checks.guide import Guide, check_fit, checked_guide
from skull_rearrange.completion.edits import with_small_gaps
from skull_rearrange.completion.repair import Repair

_guides: WeakKeyDictionary[Resection, Guide] = WeakKeyDictionary()  # no part changes a guide


def with_cuts_judged(repair: Repair) -> Repair:
    """The repair with a warning for each hazard that a cut crosses, and a part for a small cut."""
    warnings, small = [], []
    for number, resection in enumerate(repair.set_aside.resections, 1):
        warnings += cut_warnings(number, resection, repair.lps_to_head)
        for gap_number, gap in enumerate(repair.small_gaps, 1):
            lost = gap.missing.centres(gap.missing.voxels > 0.5)
            if (resection.cut.inside_mm(lost) > 0).mean() > 0.5:
                small.append(gap_number)
    return replace(with_small_gaps(repair, small), warnings=(*repair.warnings, *warnings))


def guide_of(number: int, resection: Resection) -> Guide:
    """A resection's cached guide, with the checks that need no part."""
    if resection not in _guides:
        _guides[resection] = checked_guide(number, resection)
    return _guides[resection]


def with_guides(design: Design) -> Job[Design]:
    """The design with a checked cutting guide for each resection."""
    guides, resections = [], design.repair.set_aside.resections
    parts = [implant.part.mesh for implant in design.implants]
    for number, resection in enumerate(resections, 1):
        yield Progress(f"Shaping guide {number}", (number - 1) / len(resections))
        guide, fit = guide_of(number, resection), check_fit(resection, parts, design.repair.bone)
        guides.append(replace(guide, checks=(*guide.checks, fit)))
    return replace(design, guides=tuple(guides))
