"""Seeded damage to each format that we parse ourselves ends in a result or in one sentence."""

import io
import json
import random
import zipfile
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest

from neural_anatomy.core.volume import Volume
from neural_anatomy.errors import InputError
from neural_anatomy.files.cohorts import read_cases
from neural_anatomy.files.folders import check_result_folder
from neural_anatomy.files.segmentations import read_segmentation
from neural_anatomy.files.volumes import read_scan
from neural_unfolding import api
from skull_rearrange.files.stored import design_from_bytes
from Testing.neural_anatomy.nifti_files import write_nifti
from Testing.neural_anatomy.scanner import write_series

RELEASED = Path(__file__).parent / "released" / "0.1.0"
ODD_VALUES = [None, True, 0, -1, 1e308, 10**400, float("nan"), "", "\udce4", [], [[]], [1], {}]
POINTS = [{"position": [n, 2.0 * n, n * n], "positionStatus": "defined"} for n in range(4)]
MARKUPS = {
    "markups": [{"type": "Curve", "name": "a", "coordinateSystem": "LPS", "controlPoints": POINTS}]
}
TIMES = 60


def damaged_bytes(content, seed, within=None):
    chance, content = random.Random(seed), bytearray(content)
    for _ in range(chance.randint(1, 3)):
        at = chance.randrange(min(within or len(content), len(content)) or 1)
        piece = chance.choice([chance.randbytes(1), b"\xff\x7f", b"\0", b",", b'"', b"\n", b"-"])
        content[at : at + chance.choice([len(piece)] * 4 + [0, 30])] = piece
    return bytes(content)


def damaged_json(content, seed):
    """One value, at any depth, is replaced or removed."""
    chance, root = random.Random(seed), json.loads(content)
    holder = root
    while True:
        key = chance.choice(list(holder) if isinstance(holder, dict) else range(len(holder)))
        if not (isinstance(holder[key], dict | list) and holder[key]) or chance.random() < 0.25:
            break
        holder = holder[key]
    if chance.random() < 0.15:
        del holder[key]
    else:
        holder[key] = chance.choice(ODD_VALUES)
    return json.dumps(root).encode()


def survives(read, path, damage, times=TIMES, **options):
    """Any other error than InputError fails the test, and so does damage that is never noticed."""
    content, messages = path.read_bytes(), []
    read(path)
    for seed in range(times):
        path.write_bytes(damage(content, seed, **options))
        try:
            read(path)
        except InputError as error:
            messages.append(str(error))
        except Exception as error:
            error.add_note(f"seed {seed}")
            raise
    assert messages


@pytest.mark.parametrize("damage", [damaged_bytes, damaged_json])
def test_markups(tmp_path, damage):
    (path := tmp_path / "a.mrk.json").write_text(json.dumps(MARKUPS))
    survives(api.read_targets, path, damage, 3 * TIMES)


def test_tables(tmp_path):
    (path := tmp_path / "a.csv").write_text("label,RAS_R,RAS_A,RAS_S\na,1,2,3\nb,4.5,5,6e1\n")
    survives(api.read_targets, path, damaged_bytes, 3 * TIMES)
    path.write_text('case,skull\nA,a.nrrd\n"B, 2",b.nrrd\n')
    survives(lambda path: read_cases(path, ["skull"]), path, damaged_bytes, 3 * TIMES)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_nifti_headers_and_label_tables(tmp_path):
    labels = np.arange(60, dtype=np.uint8).reshape(3, 4, 5) // 20
    path = write_nifti(tmp_path / "a.nii", labels, names={1: "liver", 2: "rib_left_7"})
    survives(read_segmentation, path, damaged_bytes, 2 * TIMES)


def test_dicom_headers(tmp_path):
    path = write_series(Volume(np.zeros((3, 4, 4), np.int16), np.eye(4)), tmp_path)[1]
    survives(lambda path: read_scan(path.parent), path, damaged_bytes, 2 * TIMES)


@pytest.mark.parametrize("damage", [damaged_bytes, damaged_json])
def test_reports(tmp_path, damage):
    report = {"format": "neural-anatomy-report", "files": {"a": "0"}}
    (path := tmp_path / "report.json").write_text(json.dumps(report))
    survives(lambda path: check_result_folder(path.parent), path, damage)


def test_fits_are_refused_or_can_be_applied(tmp_path):
    volume = Volume(np.zeros((8, 8, 8), np.int16), np.diag([5.0, 5, 5, 1]))
    curve = api.Target("a", [(5, 5, 5), (15, 10, 5), (25, 5, 8)])
    api.write_result(api.unfold(volume, [curve]), tmp_path)

    def apply(path):
        api.apply_fit(api.read_fit(path), volume)

    survives(apply, tmp_path / "fit.json", damaged_json)


def test_designs():
    with zipfile.ZipFile(RELEASED / "design.zip") as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    for seed in range(TIMES):
        name = random.Random(seed).choice(list(members)) if seed % 3 == 0 else "design.json"
        if name == "design.json":
            changed = damaged_json(members[name], seed)
        else:
            changed = damaged_bytes(members[name], seed, 128)
        with zipfile.ZipFile(stream := io.BytesIO(), "w") as archive:
            for each, content in (members | {name: changed}).items():
                archive.writestr(each, content)
        with suppress(InputError):
            design_from_bytes(stream.getvalue())
    whole = (RELEASED / "design.zip").read_bytes()
    for seed in range(TIMES // 3):
        with suppress(InputError):
            design_from_bytes(whole[:-300] + damaged_bytes(whole[-300:], seed))
    with pytest.raises(InputError, match="damaged"):
        design_from_bytes(whole[:-9])
