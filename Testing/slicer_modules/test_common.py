"""The runner, the controls, getting torch, and reading inputs."""

import struct
import sys
import threading
from dataclasses import dataclass
from types import SimpleNamespace

import numpy as np
import pytest
import slicer
import torch
import vtk
from vtk.util.numpy_support import vtk_to_numpy

from neural_anatomy.core.volume import Volume
from neural_anatomy.errors import InputError
from neural_anatomy.files.volumes import write_volume
from neural_anatomy.progress import Progress
from neural_anatomy.scene.parameters import Parameters
from neural_anatomy.scene.sources import Sources
from neural_anatomy.settings import Settings, setting
from Testing.slicer_modules import scenes


def test_the_event_loop_runs_during_a_long_step_and_cancel_closes_the_job(host):
    from neural_anatomy.panel.runner import Runner

    heard, release, closed = [], threading.Event(), threading.Event()

    def job():
        try:
            yield Progress("first", 0, threading.current_thread())
            release.wait(60)
            yield Progress("second", 0.5)
        finally:
            closed.set()

    runner = Runner(heard.append, heard.append, heard.append)
    runner.start(job())
    host.waitUntil(lambda: heard)
    slicer.app.processEvents()
    assert runner.busy and heard[0].partial is not threading.current_thread()
    runner.cancel()
    release.set()
    host.waitUntil(closed.is_set)
    assert [progress.stage for progress in heard] == ["first"]
    runner.start(1 / 0 for _ in "a")
    host.waitUntil(lambda: not runner.busy)
    assert isinstance(heard[-1], ZeroDivisionError)
    runner.close()


@dataclass(frozen=True)
class EveryKind(Settings):
    weight: float = setting(2.0, "a weight", limits=(0, 20))
    gap_mm: float = setting(0.5, "a length", limits=(0.003, 3))
    count: int = setting(3, "a count", limits=(1, 9))
    size: int = setting(3, "a choice", choices=(3, 5))
    flag: bool = setting(False, "a switch")
    label: str = setting("", "some text")


def test_controls_follow_the_settings_both_ways(host):
    from neural_anatomy.panel.controls import LogSlider
    from neural_anatomy.panel.form import SettingsForm

    qt, node = sys.modules["qt"], host.scene.AddNewNodeByClass("vtkMRMLScriptedModuleNode")
    parameters, box, edits = Parameters(lambda: node, [EveryKind]), qt.QWidget(), []
    box.setLayout(qt.QFormLayout())
    form = SettingsForm(parameters, lambda: edits.append(1))
    form.add(box, "weight", make=LogSlider)
    form.addRest(box, EveryKind)
    form.refresh()
    assert EveryKind(**{k: c.read() for k, c in form.controls.items()}) == EveryKind()
    assert not edits

    inputs = SimpleNamespace(**{name: control.input for name, control in form.controls.items()})
    inputs.gap_mm.value, inputs.count.value, inputs.size.currentIndex = 0, 99, 1
    inputs.flag.checked, inputs.label.text = True, 'é "<&>'
    assert parameters.settings(EveryKind) == EveryKind(2.0, 0.003, 9, 5, True, 'é "<&>')
    weights = []
    for position in range(inputs.weight.minimum, inputs.weight.maximum + 1):
        inputs.weight.value = position
        form.refresh()
        weights.append(parameters.settings(EveryKind).weight)
    assert weights == sorted(set(weights)) and {0, 2, 20} <= set(weights)

    for wrong in ({"count": 1, "size": 4}, {"count": 1, "nothing": 4}):
        with pytest.raises(InputError):
            parameters.update(**wrong)
    assert parameters["count"] == 9


@pytest.mark.parametrize("accepts", [True, False])
def test_torch_is_offered_through_its_extension(host, monkeypatch, accepts):
    from neural_anatomy.panel.torch_setup import requireTorch

    def installTorch(askConfirmation=False, torchVersionRequirement=None):
        assert askConfirmation and torchVersionRequirement == ">=2.2"
        sys.modules["torch"] = torch if accepts else None
        return sys.modules["torch"]

    logic = SimpleNamespace(installTorch=installTorch)
    monkeypatch.setitem(sys.modules, "torch", None)
    monkeypatch.setitem(
        sys.modules, "PyTorchUtils", SimpleNamespace(PyTorchUtilsLogic=lambda: logic)
    )
    if accepts:
        requireTorch()
        assert sys.modules["torch"] is torch
    else:
        with pytest.raises(InputError, match="not installed"):
            requireTorch()


def test_a_torch_that_cannot_use_numpy_gets_advice(host, monkeypatch):
    from neural_anatomy.panel.torch_setup import requireTorch

    def from_numpy(_array):
        raise RuntimeError("Numpy is not available")

    monkeypatch.setattr(torch, "from_numpy", from_numpy)
    with pytest.raises(InputError, match="numpy<2"):
        requireTorch()


@pytest.mark.parametrize("addTransform", [scenes.addTurn, scenes.addWarp])
@pytest.mark.parametrize("asSegment", [False, True])
def test_a_sheared_left_handed_input_is_read_in_world_coordinates(host, addTransform, asSegment):
    voxels = np.zeros((30, 34, 38), np.uint8)
    voxels[10:15, 20:25, 5:10] = 1
    matrix = np.array([[1, 0, 0, -20], [0, 1.2, 0.3, -20], [0, 0, -1.5, 20], [0, 0, 0, 1]])
    block, transform = Volume(voxels, matrix), addTransform()
    if asSegment:
        node, (_other, segmentID) = scenes.addSegmentation(
            {"other": block.with_voxels(voxels[::-1, ::-1].copy()), "block": block}
        )
    else:
        node, segmentID = scenes.addVolume(block, kind="vtkMRMLLabelMapVolumeNode"), ""
    sources = Sources()
    before = sources.get("a", node, segmentID)
    assert sources.get("a", node, segmentID) is before
    node.SetAndObserveTransformNodeID(transform.GetID())
    source = sources.get("a", node, segmentID)
    assert not source.matches(before.fingerprint)
    expected = [0.0] * 3
    node.TransformPointToWorld(block.to_lps(np.array([7, 22, 12])) * scenes.FLIP, expected)
    found = source.volume.to_lps(np.argwhere(source.volume.voxels).mean(0)[::-1]) * scenes.FLIP
    assert found == pytest.approx(expected, abs=0.6)


def test_a_saved_input_is_still_the_same_input(host, tmp_path):
    voxels = (np.random.default_rng(0).random((9, 10, 11)) > 0.7).astype(np.uint8)
    mask = Volume(np.pad(voxels, 3), np.diag([0.43, 0.43, -1.7, 1]))
    segmentation, (segmentID,) = scenes.addSegmentation({"mask": mask})
    sources, volume = Sources(), scenes.addVolume(mask)
    before = [sources.get("a", *each).fingerprint for each in ((segmentation, segmentID), [volume])]
    host.saveAndReload(tmp_path / "scene.mrb")
    segmentation, volume = map(slicer.util.getNode, ("Segmentation", "Scan"))
    assert sources.get("a", segmentation, segmentID).matches(before[0])
    assert sources.get("a", volume).matches(before[1])
    slicer.util.arrayFromVolume(volume)[0, 0, 0] = 1
    slicer.util.arrayFromVolumeModified(volume)
    assert not sources.get("a", volume).matches(before[1])


def test_a_segment_ends_where_its_scan_did(host):
    """With room beyond the scan, a vault that was cut off would pass for one with a hole."""
    voxels = np.zeros((20, 22, 24), bool)
    voxels[12:, 5:9, 3:7] = True
    scan = Volume(voxels, np.diag([1.0, -1.0, 2.0, 1.0]))
    node, (segmentID, _other) = scenes.addSegmentation(
        {"Cropped": scan.crop(np.s_[12:, 5:9, 3:7]), "Other": scan.with_voxels(voxels[::-1])}
    )
    read = Sources().get("a", node, segmentID).volume
    assert np.array_equal(read.voxels, voxels) and np.allclose(read.ijk_to_lps, scan.ijk_to_lps)


def test_slices_that_a_transform_spreads_are_known_to_be_thick(host):
    """As the DICOM module loads a series whose spacing changes."""
    node = scenes.addVolume(Volume(np.zeros((21, 8, 8), np.int16), np.eye(4)))
    shifts, grid = vtk.vtkImageData(), slicer.vtkOrientedGridTransform()
    shifts.SetDimensions(2, 2, 21)
    shifts.AllocateScalars(vtk.VTK_DOUBLE, 3)
    along = vtk_to_numpy(shifts.GetPointData().GetScalars()).reshape(21, 4, 3)
    along[:] = np.maximum(np.arange(21) - 17, 0)[:, None, None] * np.array([0, 0, 3.0])
    grid.SetDisplacementGridData(shifts)
    transform = host.scene.AddNewNodeByClass("vtkMRMLGridTransformNode")
    transform.SetAndObserveTransformToParent(grid)
    node.SetAndObserveTransformNodeID(transform.GetID())
    assert Sources().get("a", node).volume.slice_mm == pytest.approx(4, abs=0.01)


def test_scaled_labels_are_refused_as_a_segmentation_and_read_as_a_labelmap(host, tmp_path):
    from neural_anatomy.scene.segmentations import Segments

    stored = np.zeros((6, 6, 6), np.int16)
    stored[1:3], stored[3:5] = 9999, 20001
    write_volume(Volume(stored, np.eye(4)), path := tmp_path / "labels.nii")
    content = bytearray(path.read_bytes())
    struct.pack_into("<2f", content, 112, 1e-4, 0)
    path.write_bytes(content)
    with pytest.raises(InputError, match="LabelMap ticked"):
        _ = Segments(host.logics["Segmentations"].LoadSegmentationFromFile(str(path))).world
    labelmap = host.logics["Volumes"].AddArchetypeVolume(str(path), "Labels", 1)
    assert [segment.value for segment in Segments(labelmap).world.segments] == [1, 2]
