"""The whole job: complete, refine, shape and check."""

from collections.abc import Sequence

import numpy as np

from neural_anatomy.core.hounsfield import is_ct
from neural_anatomy.core.volume import Volume
from neural_anatomy.progress import Job, portion
from skull_rearrange.bone.soft_tissue import soft_tissue_of
from skull_rearrange.checks.design import Design
from skull_rearrange.completion.edits import with_small_gaps
from skull_rearrange.completion.weights import Weights
from skull_rearrange.jobs.design import design_parts
from skull_rearrange.jobs.repair import repair_skull
from skull_rearrange.part_settings import ShapeSettings
from skull_rearrange.settings import CompleteSettings, RefineSettings

REPAIR_SHARE = 0.75  # of the time


def repair_and_design(
    skull: Volume,
    complete: CompleteSettings,
    refine: RefineSettings,
    shape: ShapeSettings,
    *,
    weights: Weights | None = None,
    template: Volume | None = None,
    ct: Volume | None = None,
    trims: Sequence[np.ndarray] = (),
    fill_gaps: Sequence[int] = (),
) -> Job[Design]:
    """A skull that is given as a CT serves as its own `ct`."""
    job = repair_skull(skull, complete, refine, weights, template)
    repair = with_small_gaps((yield from portion(job, 0, REPAIR_SHARE)), fill_gaps)
    ct = ct or (skull if is_ct(skull) else None)
    soft_tissue = soft_tissue_of(ct, repair.bone) if ct else None
    return (yield from portion(design_parts(repair, shape, trims, soft_tissue), REPAIR_SHARE, 1))
