"""The job that brings a design up to date, from its first stale stage. It touches no node."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from neural_anatomy.core.hounsfield import is_ct
from neural_anatomy.core.volume import Volume
from neural_anatomy.progress import Job, Progress, portion
from skull_rearrange.bone.soft_tissue import soft_tissue_of
from skull_rearrange.checks.design import Design
from skull_rearrange.completion.coarse_skull import CoarseSkull
from skull_rearrange.completion.edits import with_missing_bone, with_small_gaps
from skull_rearrange.completion.repair import Repair
from skull_rearrange.completion.weights import shipped_weights
from skull_rearrange.files.inputs import read_weights
from skull_rearrange.jobs.design import design_parts
from skull_rearrange.part_settings import ShapeSettings
from skull_rearrange.scene import outputs
from skull_rearrange.settings import CompleteSettings, RefineSettings


@dataclass(eq=False)
class Completion:
    """The complete stage's input, and its result once it has run. It is not saved."""

    skull: Volume
    settings: CompleteSettings
    weightsPath: str
    key: object  # tells whether a later run may use it
    coarse: CoarseSkull | None = None

    def repairing(self, refine: RefineSettings, template: Volume | None) -> Job[Repair]:
        from skull_rearrange.completion.complete import complete_skull
        from skull_rearrange.completion.refine import refine_skull

        weights = read_weights(self.weightsPath) if self.weightsPath else shipped_weights()
        if self.coarse is None:
            job = complete_skull(self.skull, self.settings, weights)
            self.coarse = yield from portion(job, 0, 0.65)
        return (yield from portion(refine_skull(self.coarse, refine, weights, template), 0.65, 1))


def editing(repair: Repair, corrected: Volume | None, gaps: Sequence[int]) -> Job[Repair]:
    if corrected:
        yield Progress("Reading the missing bone", 0)
        repair = with_missing_bone(repair, corrected)
    return with_small_gaps(repair, gaps)


def designing(
    repairing: Job[Repair],
    earlier: Design | None,
    shape: ShapeSettings,
    trims: Sequence[np.ndarray],
    scan: Volume | None,
    mustBeCT: bool,
) -> Job[outputs.Made]:
    """`earlier` is None where the skull is repaired anew. With no `scan`, its soft tissue stays."""
    share = 0.1 if earlier else 0.65
    repair = yield from portion(repairing, 0, share)
    if scan is None:
        tissue = earlier.soft_tissue if earlier else None
    else:
        tissue = soft_tissue_of(scan, repair.bone) if mustBeCT or is_ct(scan) else None
    design = yield from portion(design_parts(repair, shape, trims, tissue), share, 0.9)
    yield Progress("Making the models", 0.9)
    return outputs.prepare(design, withBone=earlier is None)
