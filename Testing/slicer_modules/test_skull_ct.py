import numpy as np

from Testing.neural_anatomy.scanner import as_ct
from Testing.slicer_modules.test_skull_options import FLAP, applyTo, coarse


def test_a_cts_metal_is_shown_on_the_skull_as_scanned(host):
    ct = as_ct(coarse((FLAP, 20)))
    points = ct.centres(np.ones(ct.voxels.shape, bool))
    ct.voxels.ravel()[np.linalg.norm(points - (-71, 0, 10), axis=1) < 3] = 3071
    panel, ui, logic = applyTo(host, ct)
    assert "metal with its glow" in ui.notesBox.plainText
    assert {"threshold_hu", "trust_header"} <= panel.form.controls.keys()
    result = logic.workflow.result()
    assert not result.node("SetAside").GetDisplayVisibility()
    logic.setView("scanned")
    assert result.node("SetAside").GetDisplayVisibility()
    assert not result.node("Implant1").GetDisplayVisibility()
    assert 73 < result.node("SetAside").GetPolyData().GetBounds()[1] < 76  # in RAS
