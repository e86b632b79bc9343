import json
import subprocess
import sys

import numpy as np
import pytest

from neural_anatomy.files.volumes import read_volume, write_volume
from neural_unfolding import api
from neural_unfolding.command import main

from .shapes import RAMP, arches, line, ramp_volume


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
    middles = np.array([places.mean(0) for places in fit.places]).reshape(2, 9, 2)
    assert fit.targets[0].name == "Right rib 1"
    assert middles[0, :, 1].max() < middles[1, :, 1].min()
    assert (np.diff(middles[..., 0]) > 0).all()
    report = json.loads((sample / "report.json").read_text())
    assert report["warnings"] == []
    assert report["letters"] == {"top": "S", "bottom": "I", "left": "R", "right": "L"}


def test_the_sample_shows_its_one_fracture_at_its_size(sample):
    result = api.apply_fit(api.read_fit(sample / "fit.json"), api.chest_phantom()[0])
    for trace in result.review.traces:
        pixels = np.rint(result.image.raster.to_pixels(trace.places)).astype(int)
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
    """Three points, each joined to three others: no drawing of that is free of crossings."""
    near = [(-15, -12, 0), (0, -12, 12), (15, -12, 0)]
    far = [(-10, 12, 10), (0, 12, -8), (10, 12, 10)]
    assert run(tmp_path, [line(f"{a} to {b}", a, b) for a in near for b in far]) == 3
    report = json.loads((tmp_path / "out" / "report.json").read_text())
    assert {"torn", "off"} & {mark["fault"] for t in report["targets"] for mark in t["marks"]}
    assert "warning" in capsys.readouterr().err


@pytest.mark.parametrize(
    "arguments", [[], ["no.nrrd"], ["no.nrrd", "no.mrk.json"], ["--sample", "--smoothness", "0"]]
)
def test_bad_input_gives_one_line_and_no_folder(tmp_path, capsys, arguments):
    assert main([*arguments, "-o", str(tmp_path / "out")]) == 2
    assert capsys.readouterr().err.count("\n") == 1
    assert not (tmp_path / "out").exists()


def test_a_saved_fit_is_applied_without_torch(sample):
    script = (
        "import sys; from neural_unfolding import api, command;"
        "api.apply_fit(api.read_fit(sys.argv[1]), api.chest_phantom()[0]);"
        "assert 'torch' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", script, sample / "fit.json"], check=True)
