import json

import numpy as np
import pytest
import slicer

from neural_anatomy.errors import InputError
from neural_anatomy.scene.models import worldMesh
from neural_anatomy.scene.nodes import addNode
from neural_unfolding.scene.targets import addTargets, targetsFrom
from neural_unfolding.targets.target import Target
from Testing.slicer_modules import scenes


@pytest.fixture
def logic(host):
    return host.logic("NeuralUnfolding")


@pytest.mark.parametrize("addTransform", [None, scenes.addTurn, scenes.addWarp])
def test_each_curve_shows_its_own_voxels(logic, addTransform):
    scan, arcs = scenes.addRamp(), scenes.addArcs()
    values = scenes.curvePoints(arcs[0])[::10] @ scenes.SLOPE
    if addTransform:
        transform = addTransform()
        for node in (scan, *arcs):
            node.SetAndObserveTransformNodeID(transform.GetID())
    result = logic.unfold(scan, scenes.folderOf(arcs[0]))
    sheet = worldMesh(result.node("Sheet"))[0] * scenes.FLIP
    for point, value in zip(scenes.curvePoints(arcs[0])[::10], values, strict=True):
        flat = logic.patientToFlat(point)
        assert logic.flatToPatient(flat) == pytest.approx(point, abs=0.3)
        assert scenes.valueAt(result.node("Image"), flat) == pytest.approx(value, abs=6)
        assert np.linalg.norm(sheet - point, axis=1).min() < 1
    assert logic.patientToFlat((0, -60, 0)) is None
    assert logic.flatToPatient((0, 0, 0)) is None


def test_only_placed_points_count_and_a_closed_curve_closes(host):
    points, loop = (
        addNode(f"vtkMRMLMarkups{kind}Node", kind) for kind in ("Fiducial", "ClosedCurve")
    )
    for node in (points, loop):
        slicer.util.updateMarkupsControlPointsFromArray(node, 10 * np.eye(3))
    points.UnsetNthControlPointPosition(1)
    loose, closed = targetsFrom([points, loop, addNode("vtkMRMLMarkupsCurveNode", "Empty")])
    assert not loose.is_curve and loose.points.tolist() == [[-10, 0, 0], [0, 0, 10]]
    assert closed.is_curve and (closed.points[0] == closed.points[-1]).all()


def test_results_stay_with_their_volume_and_edits_are_kept(host, logic, tmp_path):
    hierarchy, arcs = host.scene.GetSubjectHierarchyNode(), scenes.addArcs()
    first, second = scenes.addRamp(), scenes.addRamp()
    second.SetName(first.GetName())
    patient = hierarchy.CreateSubjectItem(hierarchy.GetSceneItemID(), "Patient")
    hierarchy.SetItemParent(hierarchy.CreateItem(patient, second), patient)
    one = logic.unfold(first, arcs)
    before = scenes.pixels(one.node("Image"))
    two = logic.unfold(second, arcs[:2])
    assert np.array_equal(scenes.pixels(one.node("Image")), before)
    folders = {scenes.folderOf(two.node(role)) for role in ("Image", "Sheet", "Table", "Stored")}
    assert [hierarchy.GetItemParent(folder) for folder in folders] == [patient]

    count, image, fit = (
        len(scenes.savedNodes()),
        two.node("Image"),
        logic.workflow.mosaic().tiles[0].fit,
    )
    arcs[0].SetName("Renamed")
    assert not logic.workflow.isCurrent()
    assert logic.adjust(pixel=1.0).node("Image") is image and image.GetSpacing()[0] == 1
    assert logic.workflow.mosaic().tiles[0].fit.sheet is fit.sheet, "neither needs a new fit"
    assert two.node("Table").GetCellText(0, 0) == "Renamed"
    assert len(scenes.savedNodes()) == count

    slicer.util.arrayFromVolume(image)[0, 3, 3] = 12345
    assert logic.adjust(pixel=0.8).node("Image") is not image
    assert scenes.pixels(image)[3, 3] == 12345 and image.GetName().endswith("(edited)")

    logic.export(tmp_path / "out")
    report = json.loads((tmp_path / "out" / "report.json").read_text())
    assert report["pixel_mm"] == 0.8 and len(report["targets"]) == 2
    second.SetAndObserveTransformNodeID(scenes.addTurn().GetID())
    with pytest.raises(InputError, match="moved"):
        logic.export(tmp_path / "stale")
    with pytest.raises(InputError, match="is a result"):
        logic.unfold(one.node("Image"), arcs)


def test_a_saved_fit_is_applied_to_another_scan(host, logic, tmp_path):
    first = logic.unfold(scenes.addRamp(), arcs := scenes.addArcs())
    before, point = scenes.pixels(first.node("Image")), scenes.curvePoints(arcs[1])[20]
    logic.export(tmp_path / "out")
    host.scene.Clear(0)
    later = scenes.addRamp()
    slicer.util.arrayFromVolume(later)[:] += 100
    slicer.util.arrayFromVolumeModified(later)

    image = logic.applyFit(later, str(tmp_path / "out" / "fit.json")).node("Image")
    np.testing.assert_allclose(scenes.pixels(image), before + 100, atol=0.01)
    assert logic.flatToPatient(logic.patientToFlat(point)) == pytest.approx(point, abs=0.3)

    count = len(scenes.savedNodes())
    for name, cause in (("report.json", "fit"), ("absent.json", "exist"), ("flat.png", "picture")):
        with pytest.raises(InputError, match=f"{name}.*{cause}"):
            logic.applyFit(later, str(tmp_path / "out" / name))
    later.SetOrigin(900, 0, 0)
    with pytest.raises(InputError, match="outside"):
        logic.applyFit(later, str(tmp_path / "out" / "fit.json"))
    assert len(scenes.savedNodes()) == count


def test_a_scan_with_nan_is_refused_as_by_the_command(logic):
    scan = scenes.addRamp()
    slicer.util.arrayFromVolume(scan)[25] = np.nan
    with pytest.raises(InputError, match="'Scan' holds NaN"):
        logic.unfold(scan, scenes.addArcs())


def test_curves_that_no_sheet_holds_are_marked_and_get_a_second(logic):
    angles = np.linspace(0, 2 * np.pi, 13)
    circle = 20 * np.c_[np.cos(angles), np.sin(angles), 0 * angles]
    rings = [Target(f"Ring {n}", np.roll(circle, n, 1)) for n in range(3)]
    scan, nodes = scenes.addRamp(), addTargets(rings, "Globe")
    result = logic.unfold(scan, nodes, second_sheet=True)
    assert result["warnings"] and scenes.pixels(result.node("Marks")).max() > 2
    mosaic = logic.workflow.mosaic()
    assert len(mosaic.tiles) > 1
    matrix = mosaic.volume([np.zeros(tile.raster.shape) for tile in mosaic.tiles])
    rows, columns = mosaic.tiles[1].raster.shape
    flat = matrix.to_lps(np.array([mosaic.starts[1, 1] + columns // 2, rows // 2, 0])) * scenes.FLIP
    value = scenes.valueAt(result.node("Image"), flat)
    assert logic.flatToPatient(flat) @ scenes.SLOPE == pytest.approx(value, abs=0.1)
