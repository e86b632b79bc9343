import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from neural_anatomy.files.volumes import read_volume, write_volume
from neural_unfolding import api
from neural_unfolding.command import main

from .shapes import RAMP, arches, ramp_volume, tangle


def run(folder, targets, *options):
    write_volume(ramp_volume(), folder / "scan.nrrd")
    api.write_targets(targets, folder / "curves.mrk.json")
    files = (folder / "scan.nrrd", folder / "curves.mrk.json", "-o", folder / "out")
    return main([*map(str, files), *options])


@pytest.fixture(scope="module")
def sample(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sample")
    assert main(["--sample", "-o", str(folder)]) == 0
    return folder


def test_the_sample_shows_the_right_ribs_on_the_left_and_the_first_on_top(sample):
    fit = api.read_fit(sample / "fit.json")
    middles = np.array([uv.mean(0) for uv in fit.uv[:-1]]).reshape(2, 12, 2)
    assert fit.targets[0].name == "Right rib 1"
    assert middles[0, :, 1].max() < middles[1, :, 1].min()
    assert (np.diff(middles[..., 0]) > 0).all()
    report = json.loads((sample / "report.json").read_text())
    assert report["warnings"] == []
    assert report["letters"] == {"top": "S", "bottom": "I", "left": "R", "right": "L"}


def test_the_sample_shows_its_one_fracture_at_its_size(sample):
    result = api.apply_fit(api.read_fit(sample / "fit.json"), api.chest_phantom()[0])
    for trace in result.review.traces[:-1]:
        pixels = np.rint(result.image.raster.to_pixels(trace.uv[10:-10])).astype(int)
        gap = 0.5 * (result.image.values[tuple(pixels.T)] < 170).sum()
        assert gap == (pytest.approx(3, abs=1) if trace.target.name == "Right rib 5" else 0)


def test_the_files_agree_with_each_other_and_the_scan(tmp_path):
    assert run(tmp_path, arches(), "--pixel", "0.8") == 0
    image, positions, distortion = (
        read_volume(tmp_path / "out" / f"{name}.nrrd")
        for name in ("unfolded", "positions", "distortion")
    )
    assert image.voxels == pytest.approx(positions.voxels @ RAMP, abs=1e-3)
    assert distortion.voxels.shape == image.voxels.shape
    assert positions.spacing == pytest.approx(0.8)


def test_what_no_sheet_can_hold_is_marked_and_exits_with_3(tmp_path, capsys):
    assert run(tmp_path, tangle(), "--no-second-sheet") == 3
    report = json.loads((tmp_path / "out" / "report.json").read_text())
    assert {"torn", "off"} & {mark["fault"] for t in report["targets"] for mark in t["marks"]}
    assert "warning" in capsys.readouterr().err


def test_further_sheets_show_whole_what_the_first_breaks(tmp_path):
    assert run(tmp_path, tangle(), "--second-sheet") == 0
    report = json.loads((tmp_path / "out" / "report.json").read_text())
    whole = {
        target["name"]
        for sheet in (report, *report["further_sheets"])
        for target in sheet["targets"]
        if not {"torn", "off"} & {mark["fault"] for mark in target["marks"]}
    }
    assert len(whole) == 9
    assert len(api.read_fit(tmp_path / "out" / "fit-2.json").targets) < 9
    assert (tmp_path / "out" / "unfolded-2.nrrd").exists()


def test_a_mask_turns_its_loss_on_and_must_hold_the_label(tmp_path, capsys):
    labels = ramp_volume().with_voxels((ramp_volume().voxels > 0).astype(np.uint8) * 7)
    write_volume(labels, tmp_path / "labels.nrrd")
    options = ("--mask", str(tmp_path / "labels.nrrd"), "--mask-label")
    assert run(tmp_path, arches(), *options, "3") == 2
    assert "the label 3" in capsys.readouterr().err
    assert run(tmp_path, arches(), *options, "7") == 0
    assert api.read_fit(tmp_path / "out" / "fit.json").settings.image_loss == "mask"


@pytest.mark.parametrize(
    "arguments",
    [
        [],
        ["no.nrrd"],
        ["no.nrrd", "no.mrk.json"],
        ["--sample", "--smoothness", "0"],
        ["--sample", "--image-loss", "mask"],
    ],
)
def test_bad_input_gives_one_line_and_no_folder(tmp_path, capsys, arguments):
    assert main([*arguments, "-o", str(tmp_path / "out")]) == 2
    assert capsys.readouterr().err.count("\n") == 1
    assert not (tmp_path / "out").exists()


def test_unfolding_curves_loads_no_slow_library_that_it_does_not_need():
    script = (
        "import sys; from neural_unfolding import api, command;"
        "from Testing.neural_unfolding.shapes import arches, ramp_volume;"
        "api.unfold(ramp_volume(), arches());"
        "assert not {'torch', 'vtkmodules', 'pydicom', 'scipy.optimize'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], check=True, cwd=Path(__file__).parents[2])


def test_the_library_gives_the_commands_result_with_a_mask_and_a_view(tmp_path):
    mask = ramp_volume().with_voxels((ramp_volume().voxels > 0).astype(np.uint8))
    write_volume(mask, tmp_path / "mask.nrrd")
    assert run(tmp_path, arches(), "--mask", str(tmp_path / "mask.nrrd"), "--view", "left") == 0
    scan, curves = api.read_scan(tmp_path / "scan.nrrd"), tmp_path / "curves.mrk.json"
    mask = api.read_mask(tmp_path / "mask.nrrd")
    result = api.unfold(scan, api.read_targets(curves), mask=mask, view="left")
    assert result.fit.settings.image_loss == "mask"
    assert result.fit.to_stored() == api.read_fit(tmp_path / "out" / "fit.json").to_stored()
    with pytest.raises(api.InputError, match="intensity loss cannot"):
        api.unfold(scan, arches(), api.FitSettings(image_loss="intensity"), mask=mask)
