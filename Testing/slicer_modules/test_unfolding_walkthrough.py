"""From rib labels to a displaced fracture that is seen, clicked, measured and filed."""

import json

import numpy as np
import pydicom
import pytest
import slicer
from PIL import Image
from scipy import ndimage
from scipy.spatial import cKDTree

from neural_anatomy.core.polylines import arc_lengths, resample
from neural_anatomy.core.volume import bounding_box
from neural_anatomy.files.volumes import read_volume, write_volume
from neural_anatomy.scene.nodes import FLIP
from neural_unfolding import api
from neural_unfolding.files.picture import BRIDGE, NAME
from Testing.neural_unfolding.test_exports import save_source
from Testing.slicer_modules import scenes

FLAT = "NeuralUnfoldingFlat"
OFFSET, GAP_MM, BLOOD = np.array([0, 0, -5.0]), 4.0, -20


def ribCase(name, request):
    """The scan, the labels, a rib's value, name and known centerline, and the number of ribs."""
    if name == "sample":
        scan, ribs = api.chest_phantom()
        labels = api.chest_segments().layers[0]
        numbers = np.r_[0, 104:116, 92:104].astype(np.uint8)  # as TotalSegmentator has them
        return scan, labels.with_voxels(numbers[labels.voxels]), 97, "Left rib 6", ribs[17], 24
    folder = request.getfixturevalue("shared") / "data/unfolding" / name
    supplied = {rib.name: rib for rib in api.read_targets(folder / "centerlines.mrk.json")}
    scan, labels = (read_volume(folder / f"{each}.nii.gz") for each in ("volume", "labels"))
    return scan, labels, 97, "Left rib 6", supplied["rib_left_6"], 24


def breakRib(scan, labels, value, line):
    """Cut a rib across its middle, and move its second half.

    Returns the cut's index in `line`, and the LPS point midway between the two broken ends.
    """
    box, cut = bounding_box(labels.voxels == value, 8), len(line) // 2
    own, grey = labels.crop(box), scan.crop(box).voxels
    points = own.to_lps(np.moveaxis(np.indices(grey.shape)[::-1], 0, -1))
    bone = ndimage.binary_dilation(own.voxels == value)
    along = np.full(grey.shape, -np.inf)
    along[bone] = arc_lengths(line)[cKDTree(line).query(points[bone])[1]] - arc_lengths(line)[cut]
    moves, shift = along > GAP_MM / 2, (own.to_ijk(OFFSET) - own.to_ijk(np.zeros(3)))[::-1]
    site = points[(own.voxels == value) & (np.abs(along) <= GAP_MM / 2)].mean(0) + OFFSET / 2
    share, values, moved = (
        ndimage.shift((moves * each).astype(float), shift, order=1)
        for each in (1, grey, own.voxels == value)
    )
    grey[along > -GAP_MM / 2] = BLOOD
    grey[:] = grey * (1 - share) + values
    own.voxels[(along > -GAP_MM / 2) & (own.voxels == value)] = 0
    own.voxels[moved > 0.5] = value
    return cut, site


@pytest.mark.parametrize("case", ["sample", "ribs-01"])
def test_from_labels_to_a_filed_fracture(host, request, tmp_path, case):
    scan, labels, value, name, rib, count = ribCase(case, request)
    line = resample(rib.points, 0.25)
    cut, site = breakRib(scan, labels, value, line)
    site, true = site * FLIP, line * FLIP
    write_volume(labels, tmp_path / "labels.nrrd")
    segments = host.logics["Segmentations"].LoadSegmentationFromFile(str(tmp_path / "labels.nrrd"))
    widget = host.select("NeuralUnfolding")
    panel, ui, logic = widget.panel, widget.panel.ui, widget.logic

    def stress(button):
        host.click(button)
        host.settle(panel)

    scanNode = scenes.addVolume(scan)
    ui.volumeSelector.setCurrentNode(scanNode)
    ui.sourceSelector.setCurrentNode(segments)
    panel.form.controls["preset"].input.currentText = "ribs"
    stress(ui.applyButton)
    flat, result = host.view(FLAT), logic.workflow.result()
    names = {node.GetName() for node in panel.parameters.nodes("Targets")}
    assert len(names) == count and {name, "Right rib 1"} <= names
    assert name in ui.notesLabel.text and "label values" in ui.notesLabel.text
    assert result.node("Image").GetDisplayNode().GetLevel() == 450
    assert (np.abs(flat.picture().astype(int) - NAME).max(2) < 40).sum() > 30 * count

    # The dashes lead to a gap in the bone, with a step across it.
    seen = min(
        (np.mean(each, 0) for each in result["bridges"]), key=lambda p: apart(logic, p, site)
    )
    before, after = (
        np.array([logic.patientToFlat(true[cut + 4 * mm] + (mm > 0) * OFFSET) for mm in sides])
        for sides in ((-14, -7), (7, 14))
    )
    along = np.diff(before, axis=0)[0] + np.diff(after, axis=0)[0]
    step = np.linalg.norm(np.cross(after[0] - before[1], along / np.linalg.norm(along)))
    heading = (true[cut + 8] - true[cut - 8]) / 4
    assert step == pytest.approx(np.linalg.norm(np.cross(OFFSET, heading)), abs=1.5)
    bone = [scenes.valueAt(result.node("Image"), point) for point in (*before, *after)]
    assert scenes.valueAt(result.node("Image"), seen) < min(bone) - 50

    flat.node.SetFieldOfView(80, 60, 1)
    flat.node.JumpSliceByCentering(*seen)
    host.settle(panel)
    assert (flat.picture() == BRIDGE).all(2).sum() > 10
    stress(ui.pointButton)
    flat.click(seen)
    host.settle(panel)
    landed = np.array(slicer.util.getNode("Point").GetNthControlPointPositionWorld(0))
    assert np.linalg.norm(landed - site) < 1
    assert host.crosshair.GetCrosshairRAS() == pytest.approx(landed, abs=0.01)
    assert host.view("Red").node.GetSliceOffset() == pytest.approx(landed[2], abs=0.01)

    stress(ui.curveButton)
    clicks = np.linspace(80, cut - 20, 5).astype(int)
    for point in map(logic.patientToFlat, true[clicks]):
        flat.node.JumpSliceByCentering(*point)
        flat.click(point)
        host.settle(panel)
    for event in ("RightButtonPressEvent", "RightButtonReleaseEvent"):
        flat.mouse(point, event)
    host.settle(panel)
    length = logic.measure(slicer.util.getNode("Length"))["length_mm"]
    assert length == pytest.approx(np.ptp(arc_lengths(line)[clicks]), rel=0.02)
    assert f"{length:.1f} mm along" in ui.measureLabel.text

    k = round(scan.to_ijk(line[cut])[2])
    slices = scan.crop(np.s_[k - 1 : k + 2, :, :])
    source = save_source(tmp_path / "source", slices.with_voxels(slices.voxels.clip(-1024)))
    scanNode.SetAttribute("DICOM.instanceUIDs", "1.2.3 1.2.4")
    host.dicomFiles["1.2.3"] = str(source)
    panel.form.controls["dicom"].input.checked = True
    host.folderToChoose = str(out := tmp_path / "out")
    stress(ui.exportButton)
    markups = {m["name"]: m for m in json.loads((out / "report.json").read_text())["markups"]}
    assert markups["Length"]["length_mm"] == pytest.approx(length, abs=0.01)
    assert markups["Point"]["lps"][0] == pytest.approx(landed * FLIP, abs=0.01)
    assert (np.array(Image.open(out / "flat.png")) == BRIDGE).all(2).any()
    filed = pydicom.dcmread(out / "unfolded.dcm")
    assert (filed.PatientID, filed.WindowCenter) == ("ID-4711", 450)


def apart(logic, flat, ras):
    return np.linalg.norm(logic.flatToPatient(flat) - ras)
