from dataclasses import replace

import numpy as np
import pytest

from neural_anatomy.progress import drain
from neural_unfolding.fit.image_loss import Images
from neural_unfolding.jobs import fitting
from neural_unfolding.jobs.pipeline import Pipeline, Request
from neural_unfolding.targets.target import Target

from .shapes import CPU, arches, fit, ramp_volume


@pytest.fixture(scope="module")
def earlier():
    return fit(arches())


@pytest.mark.parametrize("stage", ["Starting the fit", "Fitting the sheet", "Reading the scan out"])
def test_the_result_meets_the_request_that_the_run_names(earlier, stage, monkeypatch):
    """However late a newer request comes, the result never mixes it with the older one."""
    monkeypatch.setattr(fitting, "SLICE_SECONDS", 0)
    first = Request(Images(ramp_volume()), arches(), CPU)
    moved = [Target(target.name, np.add(target.points, (0, 1, 0))) for target in arches()]
    newer = replace(first, targets=moved, readout=replace(first.readout, pixel=1.0))
    pipeline = Pipeline(first, resume_from=earlier)
    result = drain(pipeline.run(), lambda step: step.stage == stage and pipeline.steer(newer))
    met = first if stage == "Reading the scan out" else newer
    assert pipeline.request is met and result.settings == met.readout
    assert result.fit.nodes[0][0] == pytest.approx(met.targets[0].points[0])
    assert result.review.figures["distance_max_mm"] < 0.2
