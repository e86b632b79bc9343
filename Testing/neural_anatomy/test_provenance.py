import tomllib
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from neural_anatomy.core.provenance import (
    RELEASE,
    Provenance,
    curves_fingerprint,
    image_fingerprint,
    same_fingerprint,
)
from neural_anatomy.core.volume import Volume
from neural_anatomy.settings import Settings, setting


def test_the_release_is_the_projects():
    project = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text())["project"]
    assert project["version"] == RELEASE


def test_a_fingerprint_follows_content_and_place_but_not_rounding():
    voxels = np.arange(60).reshape(3, 4, 5)

    def shifted(mm, values=voxels):
        return image_fingerprint(Volume(values, np.eye(4) + mm * np.eye(4, k=3)))

    assert same_fingerprint(shifted(0), shifted(0.001))
    assert not same_fingerprint(shifted(0), shifted(0.1))
    assert not same_fingerprint(shifted(0), shifted(0, voxels + (voxels == 7)))
    assert same_fingerprint(None, None) and not same_fingerprint(shifted(0), None)
    points = voxels.reshape(-1, 3)
    assert not same_fingerprint(*(curves_fingerprint(np.split(points, [n])) for n in (5, 6)))


def test_a_setting_that_is_newer_than_a_result_takes_its_default():
    @dataclass(frozen=True)
    class Grown(Settings):
        old: int = setting(1, "")
        new: int = setting(2, "")

    assert Provenance({"old": 5, "other": 0}).settings_of(Grown) == Grown(5, 2)
