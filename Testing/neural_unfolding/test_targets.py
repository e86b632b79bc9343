import json

import numpy as np
import pytest

from neural_unfolding.api import InputError, read_targets

SQUARE = np.array([(10.0, 0, 1), (0, 10, 1), (-10, 0, 1), (0, -10, 1)])


def markups(folder, points=SQUARE, encoding="utf-8", **fields):
    points = [{"position": list(point)} for point in points]
    markup = {"type": "Curve", "coordinateSystem": "LPS", "controlPoints": points} | fields
    path = folder / "Rippe ü.mrk.json"
    path.write_text(json.dumps({"markups": [markup]}), encoding=encoding)
    return path


def test_ras_micrometres_and_a_byte_order_mark_give_the_same_curve(tmp_path):
    (clean,) = read_targets(markups(tmp_path))
    fields = {"coordinateSystem": "RAS", "coordinateUnits": "um", "encoding": "utf-8-sig"}
    (other,) = read_targets(markups(tmp_path, SQUARE * (-1000, -1000, 1000), **fields))
    assert other.points == pytest.approx(clean.points)
    assert clean.name == "Rippe ü"
    assert clean.points[::10] == pytest.approx(SQUARE)


def test_a_closed_curve_is_a_smooth_loop(tmp_path):
    (loop,) = read_targets(markups(tmp_path, type="ClosedCurve"))
    assert loop.points[0] == pytest.approx(loop.points[-1])
    assert np.hypot(*loop.points[:, :2].T) == pytest.approx(10, abs=0.4)


def test_a_point_list_keeps_only_its_placed_points(tmp_path):
    points = [{"position": [1, 2, 3]}, {"position": "", "positionStatus": "undefined"}] * 2
    (target,) = read_targets(markups(tmp_path, type="Fiducial", controlPoints=points))
    assert not target.ordered
    assert target.points.tolist() == [[1, 2, 3]] * 2


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"controlPoints": []}, "no placed points"),
        ({"type": "ROI"}, "type ROI"),
        ({"coordinateSystem": "IJK"}, "IJK"),
        ({"controlPoints": [{"position": [1, 2]}]}, "shape"),
        ({"controlPoints": [{"label": "x"}]}, "not a valid"),
    ],
)
def test_bad_markups_are_refused_with_their_cause(tmp_path, fields, cause):
    with pytest.raises(InputError, match=cause):
        read_targets(markups(tmp_path, **fields))
