"""Seeded properties of the conversions between voxels, LPS, RAS and files."""

import json
import struct

import numpy as np
import pytest

from neural_anatomy.core.volume import Volume, bounding_box
from neural_anatomy.errors import InputError
from neural_anatomy.files.markups import TO_MM, stored_markups
from neural_anatomy.files.segmentations import numbered_segments
from neural_anatomy.files.volumes import read_scan, write_volume

pytestmark = pytest.mark.parametrize("seed", range(6))


def any_volume(random):
    matrix = np.vstack([random.normal(size=(3, 4)) * (1, 1, 1, 100), [0, 0, 0, 1]])
    return Volume(random.integers(0, 999, random.integers(6, 12, 3), np.int16), matrix)


def test_lps_and_voxels_are_inverses_and_a_crop_moves_nothing(seed):
    volume = any_volume(random := np.random.default_rng(seed))
    points = random.normal(0, 100, (5, 7, 3))
    np.testing.assert_allclose(volume.to_lps(volume.to_ijk(points)), points, atol=1e-8)
    part = volume.crop(
        tuple(slice(random.integers(4), None, random.choice([1, 2, -1])) for _ in "kji")
    )
    kji = np.indices(part.voxels.shape).reshape(3, -1)
    old = volume.to_ijk(part.to_lps(kji[::-1].T)).round().astype(int)
    np.testing.assert_array_equal(volume.voxels[tuple(old.T[::-1])], part.voxels.ravel())


@pytest.mark.parametrize("qform", [0, 1])
def test_a_sheared_nifti_keeps_its_shear(tmp_path, seed, qform):
    volume, path = any_volume(random := np.random.default_rng(seed)), tmp_path / "a.nii"
    matrix = np.diag([0.5, 0.5, (-1.0) ** seed, 1])
    matrix[:3, 3] = random.normal(0, 100, 3)
    write_volume(Volume(volume.voxels, matrix), path)
    matrix[1, 2] = random.uniform(0.05, 0.5)
    content = bytearray(path.read_bytes())
    struct.pack_into("<hh", content, 252, qform, 1)
    struct.pack_into("<12f", content, 280, *(matrix[:3] * [[-1], [-1], [1]]).ravel())
    path.write_bytes(content)
    np.testing.assert_allclose((found := read_scan(path)).ijk_to_lps, matrix, atol=1e-3)
    np.testing.assert_array_equal(found.voxels, volume.voxels)


def test_markups_are_the_same_in_any_system_and_unit(tmp_path, seed):
    random = np.random.default_rng(seed)
    lps, placed = random.normal(0, 100, (9, 3)), random.random(9) < 0.7
    unit, system = list(TO_MM)[seed], random.choice(["LPS", "RAS"])
    stored = lps / TO_MM[unit] * ((-1, -1, 1) if system == "RAS" else 1)
    points = [
        {"position": point, "positionStatus": "defined" if is_placed else "missing"}
        for point, is_placed in zip(stored.tolist(), placed, strict=True)
    ]
    markup = {"type": "Curve", "coordinateSystem": system, "coordinateUnits": unit}
    path = tmp_path / "a.mrk.json"
    path.write_text(json.dumps({"markups": [markup | {"controlPoints": points}]}))
    np.testing.assert_allclose(stored_markups(path)[0].points, lps[placed])


@pytest.mark.parametrize("suffix", [".nrrd", ".mha", ".nii", ".nii.gz"])
def test_a_file_cut_anywhere_is_refused_or_right(tmp_path, seed, suffix):
    random, path = np.random.default_rng(seed), tmp_path / f"a{suffix}"
    volume = Volume(any_volume(random).voxels.astype([np.int16, np.float32][seed % 2]), np.eye(4))
    write_volume(volume, path)
    content = path.read_bytes()
    for length in [*random.integers(len(content), size=6), len(content) - 20]:
        path.write_bytes(content[:length])
        try:
            found = read_scan(path)
        except InputError:
            continue
        np.testing.assert_array_equal(found.voxels, volume.voxels)


def test_a_cropped_segment_is_the_whole_masks_box(seed):
    volume = any_volume(np.random.default_rng(seed))
    volume.voxels[volume.voxels > 20] = 0
    volume.voxels[0, 0, 0], volume.voxels[-1, -1, -1] = 21, 22
    found = numbered_segments(volume, "a")
    assert [0, *(segment.value for segment in found.segments)] == np.unique(volume.voxels).tolist()
    for segment in found.segments:
        whole, cropped = found.mask(segment), found.cropped_mask(segment)
        expected = whole.crop(bounding_box(whole.voxels))
        np.testing.assert_array_equal(cropped.voxels, expected.voxels)
        np.testing.assert_allclose(cropped.ijk_to_lps, expected.ijk_to_lps)
