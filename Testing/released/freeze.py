"""Made the files in 0.1.0/ from the built-in samples. It runs only on that release, 08f3379.

    cd CHECKOUT_OF_THE_RELEASE
    PYTHONPATH=.:Common:NeuralUnfolding:SkullRearrange python PATH_TO/freeze.py NEW_FOLDER

Never make those files again: contents.py has since followed renamed attributes. A later release
gets a folder of its own.
"""

import json
import re
import sys
import tempfile
import zipfile
from pathlib import Path

import contents
import numpy as np

from Testing.host.application import Host
from Testing.host.packaging import FOLDERS


def small_chest():
    from neural_unfolding import api

    volume, ribs = api.chest_phantom()
    chosen = [rib for rib in ribs if rib.name in ("Right rib 4", "Right rib 5", "Right rib 6")]
    return volume.crop((slice(None, None, 2),) * 3), chosen


def small_skull():
    """Two defects and a burr hole, in coarse voxels."""
    from skull_rearrange.jobs import grids, sample

    skull = sample.whole_sample_skull()
    flaps = [((0.8, 0.15, 0.6), 18), ((-0.8, 0.1, 0.6), 14), ((0.2, -0.5, 0.8), 5)]
    for direction, degrees in flaps:
        skull = sample.without_flap(skull, direction, degrees)
    shares = grids.binned(skull, 1.4)
    return shares.with_voxels(shares.voxels > 0.5)


def keep_folder(written, folder, names):
    """The report, and a few of the small files that it lists."""
    folder.mkdir()
    for name in ("report.json", *names):
        (folder / name).write_bytes((written / name).read_bytes())


def freeze_unfolding(folder, work):
    from neural_unfolding import api

    volume, ribs = small_chest()
    result = api.unfold(volume, ribs, api.FitSettings(smoothness=2), api.ReadoutSettings(pixel=2))
    api.write_result(result, work / "unfolding")
    keep_folder(work / "unfolding", folder / "unfolding", ["fit.json"])
    return contents.of_fit(api.read_fit(folder / "unfolding/fit.json"))


def freeze_design(folder, work):
    """With every kind of record: an edited defect, a small gap, drill holes, a trim and a CT."""
    from skull_rearrange import api
    from skull_rearrange.files.stored import design_from_bytes, design_to_bytes
    from skull_rearrange.jobs import grids
    from skull_rearrange.part_settings import ShapeSettings

    skull = small_skull()
    ct = skull.with_voxels(np.where(skull.voxels, 900, -1000).astype(np.int16))
    design = api.design_implants(ct, shape=ShapeSettings(clearance_mm=0.8, hole_mm=2))
    missing = design.repair.missing_bone
    points, kept = grids.voxel_centres(missing, missing.voxels), missing.voxels.copy()
    kept[missing.voxels] = (points[:, 0] > 0) & (points[:, 1] < points[:, 1].max() - 6)
    vertices = design.implants[0].part.mesh.vertices
    axes, angles = np.linalg.svd(np.cov(vertices.T))[2], np.linspace(0, 2 * np.pi, 24)
    trim = vertices.mean(0) + 22 * np.c_[np.cos(angles), np.sin(angles)] @ axes[:2]
    design = api.reshape(design, missing_bone=missing.with_voxels(kept), trims=[trim])
    (folder / "design.zip").write_bytes(stored := design_to_bytes(design))
    api.save(design, work / "implants", case_id="A-17")
    keep_folder(work / "implants", folder / "implants", ["missing-bone.nrrd"])
    return contents.of_design(design_from_bytes(stored))


def save_scene(host, path, work):
    """Packed again, without the folder in which it was written, and opened as a user would."""
    assert host.scene.WriteToMRB(str(work / path.name))
    with zipfile.ZipFile(work / path.name) as saved, zipfile.ZipFile(path, "w") as packed:
        for name in saved.namelist():
            data = saved.read(name)
            assert not re.search(re.escape(str(work)).encode(), data), name
            packed.writestr(name, data, zipfile.ZIP_DEFLATED, 9)
    host.scene.Clear(0)
    assert host.scene.ReadFromMRB(str(path), True)


def freeze_unfolding_scene(host, folder, work):
    from neural_unfolding.core.curves import control_points

    from neural_unfolding.scene.targets import addTargets
    from Testing.slicer_modules import scenes

    volume, ribs = small_chest()
    curves = addTargets([control_points(rib) for rib in ribs], "Ribs")
    scan = scenes.addVolume(volume, "Chest")
    host.logic("NeuralUnfolding").unfold(scan, curves, pixel=2.0, smoothness=2.0, slab=4.0)
    save_scene(host, folder / "unfolding.mrb", work)
    return contents.of_unfolding_scene(host.logic("NeuralUnfolding"))


def freeze_skull_scene(host, folder, work):
    from Testing.slicer_modules import scenes

    host.scene.Clear(0)
    logic = host.logic("SkullRearrange")
    logic.designImplants(scenes.addVolume(small_skull(), "Skull"), clearance_mm=0.8, case_id="A-17")
    logic.leaveOut(2)
    save_scene(host, folder / "implants.mrb", work)
    return contents.of_skull_scene(host.logic("SkullRearrange"))


def main(folder):
    folder.mkdir()
    host = Host()
    host.load(FOLDERS)
    with tempfile.TemporaryDirectory() as name:
        work = Path(name)
        recorded = {
            "fit": freeze_unfolding(folder, work),
            "design": freeze_design(folder, work),
            "unfolding_scene": freeze_unfolding_scene(host, folder, work),
            "skull_scene": freeze_skull_scene(host, folder, work),
        }
    (folder / "recorded.json").write_text(json.dumps(recorded, indent=1) + "\n")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
