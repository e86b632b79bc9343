"""Getting curves, layers, overlays, markups and exports, on volumes whose values are known."""

import json

import numpy as np
import pydicom
import pytest
import slicer
import vtk
from PyQt5.QtCore import Qt

from neural_anatomy.core.volume import Volume
from neural_anatomy.errors import InputError
from neural_anatomy.files.volumes import read_volume
from neural_anatomy.scene.images import localSegment, localVolume
from neural_anatomy.scene.nodes import FLIP, addNode, segmentIDs
from neural_unfolding import api
from neural_unfolding.scene.targets import addTargets, targetsFrom
from neural_unfolding.targets.target import Target
from Testing.neural_unfolding.test_exports import save_source
from Testing.neural_unfolding.tubes import distances, paint, scan_of
from Testing.slicer_modules import scenes
from Testing.slicer_modules.test_unfolding_panel import FLAT, applied, chosen, shownImage

__all__ = ["applied", "chosen"]
FRONT = np.array([0, 35.0, 0])  # RAS, on the middle arc. The viewer is in front of it.
TUBES = np.array([[(-20, 0, 0), (20, 0, 0)], [(-20, 14, 0), (20, 14, 0)]], float)


@pytest.fixture
def logic(host):
    return host.logic("NeuralUnfolding")


@pytest.fixture
def unfolded(logic):
    logic.unfold(scenes.addRamp(), scenes.addArcs())
    return logic


def addMarkup(kind, points):
    node = addNode(f"vtkMRMLMarkups{kind}Node", kind)
    slicer.util.updateMarkupsControlPointsFromArray(node, np.array(points, float))
    return node


def tubes():
    labels = paint((TUBES[0], 2.5, 1), (TUBES[1], 2.5, 2))
    return labels, {name: labels.with_voxels(labels.voxels == n) for n, name in enumerate("AB", 1)}


def block(low, size):
    """A mask of 1 mm voxels from an LPS corner."""
    matrix = np.eye(4)
    matrix[:3, 3] = low
    return Volume(np.ones(size[::-1], bool), matrix)


@pytest.mark.parametrize("kind", ["Curve", "ClosedCurve"])
@pytest.mark.parametrize("count", [2, 3, 7, 150])
def test_a_curve_has_the_same_points_as_the_command_reads(host, tmp_path, kind, count):
    angles = np.sort(np.random.default_rng(count).uniform(0, 5, count))
    node = addMarkup(kind, np.c_[30 * np.cos(angles), 20 * np.sin(angles), 4 * angles])
    node.SetNthControlPointDescription(1, "bridged")
    node.AddDefaultStorageNode()
    node.GetStorageNode().SetFileName(str(tmp_path / "curve.mrk.json"))
    assert node.GetStorageNode().WriteData(node)
    (own,), (read,) = targetsFrom([node]), api.read_targets(tmp_path / "curve.mrk.json")
    assert own.points == pytest.approx(read.points, abs=1e-6)
    assert own.bridged.any() and (own.bridged == read.bridged).all()
    drawn = Target("drawn", scenes.curvePoints(node) * FLIP)
    assert distances([drawn], [own]).max() < 0.2
    node.SetCurveTypeToLinear()
    (linear,) = targetsFrom([node])
    assert distances([Target("drawn", scenes.curvePoints(node) * FLIP)], [linear]).max() < 0.2
    assert linear.bridged.any()


@pytest.mark.parametrize("addTransform", [None, scenes.addTurn, scenes.addWarp])
@pytest.mark.parametrize("isLabelmap", [False, True])
def test_segments_give_named_curves_where_the_views_show_them(logic, addTransform, isLabelmap):
    labels, masks = tubes()
    if isLabelmap:
        node, term = scenes.addVolume(labels, "Labels", "vtkMRMLLabelMapVolumeNode"), "Label 2"
    else:
        node, term = scenes.addSegmentation(masks)[0], "B"
    (known,) = addTargets([Target("Known", np.linspace(*TUBES[1], 9))], "Known")
    if addTransform:
        transform = addTransform()
        for each in (node, known):
            each.SetAndObserveTransformNodeID(transform.GetID())
    (curve,) = logic.findCurves(node, [term])
    assert curve.GetName() == term and curve.GetNumberOfControlPoints() < 20
    assert distances(targetsFrom([known]), targetsFrom([curve])).mean() < 0.6
    assert len(logic.findCurves(node)) == 2


def test_a_centerline_model_counts_its_trunk_once(logic):
    trunk = np.linspace((0, 0, 0), (0, 0, 30), 31)
    points, lines, model = vtk.vtkPoints(), vtk.vtkCellArray(), vtk.vtkPolyData()
    for side in (-20, 20):
        line = np.r_[trunk, np.linspace((0, 0, 30), (side, 0, 50), 21)[1:]]
        lines.InsertNextCell(len(line), [points.InsertNextPoint(*point) for point in line])
    model.SetPoints(points)
    model.SetLines(lines)
    node = addNode("vtkMRMLModelNode", "Centerline")
    node.SetAndObservePolyData(model)
    node.SetAndObserveTransformNodeID(scenes.addTurn(0, (5, 6, 7)).GetID())
    curves = logic.findCurves(node)
    assert sum(c.GetCurveLengthWorld() for c in curves) == pytest.approx(86.6, abs=2)
    assert curves[0].GetNthControlPointPositionWorld(0) == pytest.approx((5, 6, 7), abs=0.01)


def test_segments_are_ticked_and_clicks_are_traced_in_the_panel(host):
    panel = host.select("NeuralUnfolding").panel
    ui, (labels, masks) = panel.ui, tubes()
    ui.volumeSelector.setCurrentNode(scenes.addVolume(scan_of(labels, (40, 350, 350))))
    ui.sourceSelector.setCurrentNode(scenes.addSegmentation(masks)[0])
    host.settle(panel)
    ui.segmentList.item(0).setCheckState(Qt.Unchecked)
    host.settle(panel)
    assert "Tick at least one segment" in ui.applyButton.toolTip and not ui.findButton.enabled
    ui.segmentList.item(2).setCheckState(Qt.Checked)
    for button in (ui.findButton, ui.traceButton):
        host.click(button)
        host.settle(panel)
    red = host.view("Red")
    red.node.JumpSliceByCentering(0, 0, 0)
    for point in TUBES[0] * 0.9:
        red.click(point)
    host.settle(panel)
    assert ui.traceButton.text == "Trace these clicks"
    host.click(ui.traceButton)
    host.settle(panel)
    found, traced = targetsFrom(panel.parameters.nodes("Targets"))
    assert (found.name, traced.name) == ("B", "Traced") and not slicer.util.getNodes("Clicks*")
    assert distances([traced], [Target("Tube", TUBES[0])]).max() < 0.5


def test_the_wheel_and_the_slab_show_the_voxels_that_a_click_lands_on(host, applied):
    flat, logic, controls = host.view(FLAT), applied.logic, applied.panel.form.controls
    at, sheet = logic.patientToFlat(FRONT), logic.workflow.mosaic()

    def shows(depth):
        host.settle(applied.panel)
        point = logic.flatToPatient(at)
        assert point == pytest.approx(FRONT - (0, depth, 0), abs=0.4)
        assert scenes.valueAt(shownImage(host), at) == pytest.approx(point @ scenes.SLOPE, abs=3)

    for _ in range(2):
        flat.mouse(at, "MouseWheelForwardEvent")
    shows(6)
    assert controls["depth"].read() == 6 and applied.panel.annotations.content.legend[0][0][
        0
    ].endswith("6.0 mm")
    assert logic.patientToFlat(FRONT) is None, "that layer does not show the arc"
    controls["slab"].input.value = 12
    shows(0)  # the ramp rises to the front
    controls["projection"].input.currentText = "minimum"
    shows(12)
    assert logic.workflow.mosaic() is sheet
    controls["smoothness"].input.value += 5
    shows(12)

    applied.panel.parameters.update(depth=42.0, slab=0.0)  # past the middle of the ball
    host.settle(applied.panel)
    assert scenes.valueAt(applied.result.node("Marks"), at) == 2
    applied.panel.parameters.update(depth=-48.0)
    host.settle(applied.panel)
    marks = scenes.pixels(applied.result.node("Marks"))
    mosaic = logic.workflow.mosaic()
    uv = np.argwhere(np.ones_like(marks))[:, ::-1] * 0.5
    lps = mosaic.tiles[0].mapping.to_patient(np.c_[uv, np.full(len(uv), -48)])
    beyond, hatched = np.abs(lps).max(1) - 76.5, marks.ravel() == 1
    assert hatched[beyond > 0.1].mean() == pytest.approx(0.5, abs=0.1)
    assert not hatched[beyond < -0.1].any()
    assert "outside the scan" in str(applied.panel.annotations.content.legend)


def test_a_slab_leaves_the_chosen_bone_out_or_says_why_not(host, applied):
    logic, panel = applied.logic, applied.panel
    at = logic.patientToFlat(FRONT)
    onSheet = scenes.valueAt(shownImage(host), at)
    assert scenes.valueAt(logic.adjust(slab=12.0).node("Image"), at) > onSheet + 15
    bone = scenes.addSegmentation({"Bone": block((-9, -45, -9), (18, 6, 18))})[0]
    applied.ui.boneSelector.setCurrentNode(bone)
    panel.form.controls["hide_bone"].input.checked = True
    host.settle(panel)
    assert scenes.valueAt(shownImage(host), at) == pytest.approx(onSheet, abs=0.01)

    applied.ui.boneSelector.setCurrentNode(None)
    slicer.util.arrayFromVolume(applied.scan)[:] += 2000
    slicer.util.arrayFromVolumeModified(applied.scan)
    host.settle(panel)
    assert "only in a CT" in applied.ui.statusLabel.text
    assert "bone left out" not in str(applied.panel.annotations.content.legend)


def test_the_bone_segment_reaches_the_intensity_loss(logic, monkeypatch):
    from neural_unfolding.jobs import fitting

    given = []
    monkeypatch.setattr(fitting, "attraction_map", lambda images, *_: given.append(images.bone))
    bone, (key,) = scenes.addSegmentation({"Bone": block((0, 0, 0), (4, 5, 6))})
    logic.unfold(scenes.addRamp(), scenes.addArcs(), None, "", bone, key, image_loss="intensity")
    assert given[0].voxels.sum() == 120 and logic.workflow.isCurrent()
    logic.setBone(None)
    assert not logic.workflow.isCurrent()


def test_a_mask_turns_its_loss_on_as_in_the_command(logic):
    organ, (key,) = scenes.addSegmentation({"Organ": block((-5, -38, -5), (10, 6, 10))})
    scan, arcs = scenes.addRamp(), scenes.addArcs()
    with pytest.raises(InputError, match="intensity loss cannot"):
        logic.unfold(scan, arcs, organ, key, image_loss="intensity")
    assert logic.unfold(scan, arcs, organ, key)["settings"]["image_loss"] == "mask"


def test_segments_and_other_volumes_follow_the_layer(host, applied, tmp_path):
    logic, ui, flat = applied.logic, applied.ui, host.view(FLAT)
    masks = {"Near": block((-5, -38, -5), (10, 6, 10)), "Deep": block((-5, -31, -5), (10, 6, 10))}
    node, keys = scenes.addSegmentation(masks)
    for key, colour in zip(keys, ((1, 0, 0), (0, 0, 1)), strict=True):
        node.GetSegmentation().GetSegment(key).SetColor(colour)
    ui.overlaySelector.setCurrentNode(node)
    at = logic.patientToFlat(FRONT)
    x, y = flat.pixelOf(np.add(at, (2, 2, 0)))
    for depth, sign in ((0.0, 1), (6.0, -1), (0.0, 1)):
        applied.panel.parameters.update(depth=depth)
        host.settle(applied.panel)
        red, _green, blue = flat.picture()[::-1][y, x].astype(int)
        assert sign * (red - blue) > 30
    shown = logic.viewing.segmentsNode()
    near, deep = (localSegment(shown, key) for key in segmentIDs(shown))
    assert near.voxels.sum() * 0.25 == pytest.approx(100, rel=0.15) and deep is None

    other = scenes.addRamp("PET")
    slicer.util.arrayFromVolume(other)[:] *= -2
    ui.otherSelector.setCurrentNode(other)
    applied.panel.parameters.update(depth=6.0)
    host.settle(applied.panel)
    host.saveAndReload(tmp_path / "scene.mrb")
    host.settle(applied.panel)
    overlaid = flat.logic.GetNthLayerVolumeNode(3)
    assert scenes.pixels(overlaid) == pytest.approx(-2 * scenes.pixels(shownImage(host)), abs=0.01)
    red, _green, blue = flat.picture()[::-1][y, x].astype(int)
    assert blue - red > 30 and not slicer.util.getNodes("*edited*")

    first = applied.panel.parameters.node("Volume")
    ui.volumeSelector.setCurrentNode(scenes.addRamp("Another patient"))
    host.settle(applied.panel)
    assert ui.otherSelector.currentNode() is None is ui.overlaySelector.currentNode()
    assert not applied.panel.annotations.legend.actor.GetVisibility()
    ui.volumeSelector.setCurrentNode(first)
    host.settle(applied.panel)
    assert ui.otherSelector.currentNode().GetName() == "PET"


def test_what_another_volume_does_not_cover_is_hatched(unfolded):
    upper = scenes.addRamp("Upper")
    upper.SetOrigin(75, 75, 1.5)
    assert scenes.pixels(unfolded.readOther(upper)).shape == unfolded.workflow.mosaic().shape
    marks = scenes.pixels(unfolded.workflow.result().node("Marks"))
    assert not marks[:50].any() and marks[-50:].mean() == pytest.approx(0.5, abs=0.1)
    assert unfolded.readOther(None) is None
    assert not scenes.pixels(unfolded.workflow.result().node("Marks")).any()
    labels = scenes.addVolume(tubes()[0], "Labels", "vtkMRMLLabelMapVolumeNode")
    with pytest.raises(InputError, match="overlay it as segments"):
        unfolded.readOther(labels)


def test_lengths_and_angles_are_those_in_the_patient(unfolded):
    ends = 35 * np.array([(np.sin(a), np.cos(a), 0) for a in (-0.6, 0, 0.6)])
    flat = [unfolded.patientToFlat(point) for point in ends]
    line, angle = addMarkup("Line", flat[::2]), addMarkup("Angle", flat)
    figures = unfolded.measure(line)
    assert figures == pytest.approx({"length_mm": 42, "distance_mm": 39.5}, rel=0.01)
    assert line.GetNthControlPointPositionWorld(1) == pytest.approx(ends[2], abs=0.2)
    assert unfolded.measure(angle)["angle_degrees"] == pytest.approx(145.6, abs=1)
    with pytest.raises(InputError, match="not on the flat image"):
        unfolded.measure(addMarkup("Line", [flat[0], flat[0] + (500, 0, 0)]))


def test_a_markup_shows_on_the_flat_image_is_dragged_there_and_keeps_its_anatomy(host, applied):
    panel, flat, logic = applied.panel, host.view(FLAT), applied.logic
    node = addMarkup("Fiducial", [FRONT - (0, 5, 0), (0, -60, 0)])
    host.settle(panel)
    assert [text for text, _ in panel.proxies.labels()] == ["(+5 mm deep) Fiducial-1"]
    at, goal = logic.patientToFlat(FRONT), scenes.curvePoints(applied.arcs[1])[40]
    flat.picture()
    flat.mouse(at)
    flat.mouse(at, "LeftButtonPressEvent")
    for share in (0.5, 1):
        flat.mouse(at + share * (logic.patientToFlat(goal) - at))
        host.settle(panel)
    flat.mouse(logic.patientToFlat(goal), "LeftButtonReleaseEvent")
    panel.form.controls["distortion_weight"].input.value += 20
    host.settle(panel)
    assert node.GetNthControlPointPositionWorld(0) == pytest.approx(goal, abs=0.5)
    assert panel.proxies.labels()[0][1][0] == pytest.approx(logic.patientToFlat(goal), abs=0.5)

    host.click(applied.ui.lineButton)
    for point in (at, logic.patientToFlat(goal)):
        flat.click(np.add(point, (0, 6, 0)))
        host.settle(panel)
    assert slicer.util.getNode("Line").GetLineLengthWorld() == pytest.approx(10.5, abs=1)
    assert "mm straight" in applied.ui.measureLabel.text
    host.scene.RemoveNode(node)
    host.settle(panel)
    assert len(slicer.util.getNodes("Unfolding markup", useLists=True)["Unfolding markup"]) == 1


def test_a_preset_sets_the_slab_window_and_view_and_none_undoes_it(unfolded):
    before = scenes.pixels(unfolded.adjust().node("Image"))
    result = unfolded.adjust(preset="airways", slab=9.0, view="left")
    assert result["legend"][0][0][0] == "Minimum of -6.0 to +6.0 mm"
    assert result.node("Image").GetDisplayNode().GetLevel() == -600
    result = unfolded.adjust(preset="none")
    assert np.array_equal(scenes.pixels(result.node("Image")), before)
    assert result.node("Image").GetDisplayNode().GetLevel() > -100


def test_every_export_is_written_and_the_fit_applies_again(host, applied, tmp_path):
    logic, panel, out = applied.logic, applied.panel, tmp_path / "out"
    with pytest.raises(InputError, match="DICOM needs"):
        logic.export(out, dicom=True)
    logic.readOther(scenes.addRamp("Phase"))
    noise = np.random.default_rng(0).integers(0, 200, (2, 51, 51, 51))
    slicer.util.arrayFromVolume(applied.scan)[:] += noise[0]
    slicer.util.arrayFromVolumeModified(applied.scan)
    logic.adjust()
    scan = localVolume(applied.scan)
    stranger = save_source(tmp_path / "other", scan.with_voxels(scan.voxels - noise[0] + noise[1]))
    with pytest.raises(InputError, match="another patient"):
        logic.export(out, stranger)
    source, voxels = save_source(tmp_path / "source", scan), scan.voxels.copy()
    panel.parameters.update(stack=6.0, mesh=True, slab=6.0)
    host.fileToChoose, host.folderToChoose = str(source), str(out)
    host.settle(panel)
    host.click(applied.ui.exportButton)
    host.settle(panel)
    files = json.loads((out / "report.json").read_text())["files"]
    assert {"flat.png", "stack.nrrd", "sheet.vtp", "other1.nrrd", "curves.mrk.json"} <= files.keys()
    assert pydicom.dcmread(out / "unfolded.dcm").NumberOfFrames == 5
    before = scenes.pixels(shownImage(host))
    assert np.array_equal(read_volume(out / "slab.nrrd").voxels[0], before)

    host.scene.Clear(0)
    applied.ui.volumeSelector.setCurrentNode(scenes.addVolume(scan.with_voxels(voxels)))
    panel.parameters.update(slab=6.0)
    host.settle(panel)
    host.fileToChoose = str(out / "fit.json")
    host.click(applied.ui.applyFitButton)
    host.settle(panel)
    assert np.array_equal(scenes.pixels(shownImage(host)), before) and panel.workflow.isCurrent()
