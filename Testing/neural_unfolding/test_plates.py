"""Plates of known shape: told from tubes, and laid flat through their middle."""

import json

import numpy as np
import pytest
from vtkmodules.vtkFiltersSources import vtkSphereSource
from vtkmodules.vtkIOGeometry import vtkSTLWriter

from neural_anatomy.files.volumes import write_volume
from neural_unfolding import api
from neural_unfolding.command import main
from neural_unfolding.targets.surfaces.models import surface_model_targets
from neural_unfolding.targets.surfaces.solids import mask_surface

MATRIX = np.eye(4)
MATRIX[:3, 3] = -59.7, -29.7, -49.7
Z, Y, X = np.indices((100, 80, 120)) + MATRIX[2::-1, 3, None, None, None]
BEND = np.hypot(X, Y - 40) - 50  # mm from a cylinder about the long axis of the body
SHIELD = (np.abs(BEND) < 2.5) & (Y < 25) & (np.abs(Z) < 35)
DOME = (np.abs(np.sqrt(X**2 + (Y - 40) ** 2 + Z**2) - 45) < 2) & (Y < 35)
FINNED = SHIELD | ((np.abs(Z - 10) < 2) & (np.abs(X) < 25) & (BEND > 0) & (BEND < 16))
PLATES = {
    "shield": SHIELD,
    "dome": DOME,
    "sternum": (np.abs(X) < 15) & (np.abs(Y - Z**2 / 300) < 5.5) & (np.abs(Z) < 45),
}
TUBES = {
    "vessel": (np.hypot(BEND, Z) < 4) & (Y < 25),
    "aorta": np.hypot(X, Y) < 14,
    "rib": (np.hypot(BEND / 3, Z / 7.5) < 1) & (Y < 25),
    "pipe": np.abs(np.hypot(X, Y) - 12) < 1,
}


def scan_of(mask):
    return api.Volume(np.where(mask, 900, -60).astype(np.int16), MATRIX)


def targets_of(mask, structure="auto"):
    layer = api.Volume(mask.astype(np.uint8), MATRIX)
    segmentation = api.Segmentation((layer,), (api.Segment("Part", 1, 0, (0, 0, 0)),))
    return api.find_centerlines(segmentation, (), api.CenterlineSettings(structure)).targets


@pytest.fixture(scope="module")
def shield():
    return api.unfold(scan_of(SHIELD), targets_of(SHIELD))


@pytest.mark.parametrize("name", [*PLATES, *TUBES])
def test_a_plate_is_told_from_a_tube(name):
    kinds = {target.is_surface for target in targets_of((PLATES | TUBES)[name])}
    assert kinds == {name in PLATES}


def test_the_user_can_overrule_that():
    assert targets_of(TUBES["rib"], "plate")[0].is_surface
    assert targets_of(PLATES["sternum"], "vessel")[0].is_curve


def test_a_bent_plate_is_unrolled_through_its_middle_at_its_true_size(shield):
    image = shield.image
    in_bone = image.values > 420
    x, y, _ = image.positions[in_bone].T
    assert np.percentile(np.abs(np.hypot(x, y - 40) - 50), 95) < 0.4
    assert in_bone.sum() * image.raster.pixel**2 == pytest.approx(
        70 * 2 * 50 * np.arccos(15 / 50), rel=0.03
    )
    assert shield.review.letters == {"top": "S", "bottom": "I", "left": "R", "right": "L"}
    assert image.positions[0, 0, 0] < 0 < image.positions[0, 0, 2]
    assert not shield.warnings


def test_layers_and_pointing_leave_the_plate_by_true_millimetres(shield):
    layers, middle = api.Reading(scan_of(SHIELD)).layers(shield), np.s_[60:-60, 60:-60]
    assert layers.slab(api.ViewSettings(depth=1)).values[middle].min() > 800
    assert layers.slab(api.ViewSettings(depth=4)).values[middle].max() < 0
    flat, shown = api.flat_map(shield).to_flat(np.array([[0.0, -4, 0]]))
    assert shown[0]
    assert flat[0, 2] == pytest.approx(6, abs=0.4)


def test_a_dome_is_stretched_and_never_split():
    result = api.unfold(scan_of(DOME), targets_of(DOME))
    assert min(result.surface_shares.values()) > 0.99
    inner = result.image.positions[..., 1] < 30
    assert result.image.values[inner].min() > 700


def test_the_sliders_trade_closeness_for_distortion():
    targets, scan = targets_of(DOME), scan_of(DOME)
    close, stiff = (
        api.unfold(scan, targets, api.FitSettings(second_sheet=False, **weights)).review.figures
        for weights in ({"target_weight": 10}, {"distortion_weight": 20})
    )
    assert close["distance_mean_mm"] < stiff["distance_mean_mm"]
    assert close["distortion_mean_mm"] > stiff["distortion_mean_mm"]


def test_a_fin_is_marked_and_gets_a_sheet_of_its_own():
    targets = targets_of(FINNED)
    result = api.unfold(scan_of(FINNED), targets)
    trace = result.review.traces[0]
    x, y, z = trace.points[trace.faults["off"]].T
    assert (np.abs(z - 10) < 3).all()
    assert (np.hypot(x, y - 40) > 51).all()
    assert result.image.values[40:-40, 40:-40].min() > 800  # no dark line beside the fin
    assert len(result.sheets) == 2
    assert result.surface_shares[targets[0]] > 0.95
    assert not result.broken
    alone = api.unfold(scan_of(FINNED), targets, api.FitSettings(second_sheet=False))
    assert alone.broken == targets


def test_the_sheet_runs_through_the_marrow_of_a_thresholded_bone():
    cortex = (np.abs(BEND) < 5) & (Y < 25) & (np.abs(Z) < 35)
    cortex &= ~((np.abs(BEND) < 3) & (Y < 23) & (np.abs(Z) < 33))
    (target,) = targets_of(cortex & (np.hypot(X, Z) > 1.5))  # a canal opens the marrow
    x, y, _ = target.points.T
    assert np.percentile(np.abs(np.hypot(x, y - 40) - 50), 90) < 1


def test_a_fracture_does_not_part_a_plate_but_a_wide_gap_does():
    assert len(targets_of(SHIELD & (np.abs(Z) > 2))) == 1
    assert [t.name for t in targets_of(SHIELD & (np.abs(Z) > 10))] == ["Part", "Part (2)"]


def test_curves_share_the_first_sheet_and_a_plate_has_its_own(shield):
    line = api.Target("Line", [[-40, 30, 40], [0, 35, 42], [40, 30, 40]])
    result = api.unfold(scan_of(SHIELD), [*shield.targets, line])
    assert [sheet.fit.targets[0].name for sheet in result.sheets] == ["Line", "Part"]


def test_an_open_model_is_its_own_middle_and_a_tube_model_gives_its_centerline():
    cap = vtkSphereSource()
    cap.SetRadius(40)
    cap.SetEndPhi(60)
    cap.SetThetaResolution(40)
    cap.SetPhiResolution(20)
    cap.Update()
    (surface,), _ = surface_model_targets(cap.GetOutput(), "Cap", np.ones(3))
    assert np.allclose(np.linalg.norm(surface.points, axis=1), 40, atol=0.2)
    tube = mask_surface(api.Volume(TUBES["vessel"], MATRIX)).to_polydata()
    (curve,), _ = surface_model_targets(tube, "Tube", np.array([-1, -1, 1]))
    x, y, z = curve.points.T
    assert np.median(np.hypot(np.hypot(x, y + 40) - 50, z)) < 0.4


def test_the_command_unfolds_a_model_with_every_export(tmp_path):
    write_volume(scan_of(SHIELD), tmp_path / "ct.nrrd")
    writer = vtkSTLWriter()
    writer.SetFileName(str(tmp_path / "shield.stl"))
    writer.SetInputData(mask_surface(api.Volume(SHIELD, MATRIX)).to_polydata())
    writer.Write()
    inputs, out = [str(tmp_path / "ct.nrrd"), str(tmp_path / "shield.stl")], tmp_path / "out"
    assert main([*inputs, "--mesh", "--stack", "2", "--slab", "2", "-o", str(out)]) == 0
    assert {"sheet.vtp", "stack.nrrd", "slab.nrrd"} <= {path.name for path in out.iterdir()}
    assert json.loads((out / "report.json").read_text())["targets"][0]["on_sheet_percent"] > 99
    assert api.read_fit(out / "fit.json").targets[0].thickness.mean() == pytest.approx(5, abs=0.4)
