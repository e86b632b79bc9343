"""Completing and refining in one job."""

from neural_anatomy.core.volume import Volume
from neural_anatomy.progress import Job, portion
from skull_rearrange.completion.complete import complete_skull
from skull_rearrange.completion.refine import refine_skull
from skull_rearrange.completion.repair import Repair
from skull_rearrange.completion.weights import Weights, shipped_weights
from skull_rearrange.settings import CompleteSettings, RefineSettings


def repair_skull(
    skull: Volume,
    complete: CompleteSettings,
    refine: RefineSettings,
    weights: Weights | None = None,
    template: Volume | None = None,
) -> Job[Repair]:
    weights = weights or shipped_weights()
    coarse = yield from portion(complete_skull(skull, complete, weights), 0, 0.65)
    return (yield from portion(refine_skull(coarse, refine, weights, template), 0.65, 1))
