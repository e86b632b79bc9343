import json

import numpy as np
import pytest
from vtkmodules.util.numpy_support import vtk_to_numpy

from neural_anatomy.core.polylines import step_lengths
from neural_unfolding.api import InputError, Target, read_markups, read_targets, write_targets
from neural_unfolding.targets.target import TargetKind, find_junctions

SQUARE = np.array([(10.0, 0, 1), (0, 10, 1), (-10, 0, 1), (0, -10, 1)])


def markups(folder, points=SQUARE, encoding="utf-8", **fields):
    points = [{"position": list(point)} for point in points]
    markup = {"type": "Curve", "coordinateSystem": "LPS", "controlPoints": points} | fields
    path = folder / "Rippe ü.mrk.json"
    path.write_text(json.dumps({"markups": [markup]}), encoding=encoding)
    return path


@pytest.mark.parametrize(
    ("arguments", "kind", "length"),
    [
        ({"points": SQUARE}, TargetKind.CURVE, 30 * 2**0.5),
        ({"points": SQUARE, "ordered": False}, TargetKind.POINTS, 0),
        ({"points": SQUARE[[0, 0]]}, TargetKind.POINTS, 0),
        ({"points": SQUARE, "kind": TargetKind.SURFACE}, TargetKind.SURFACE, 0),
    ],
)
def test_a_target_is_a_curve_points_or_a_surface(arguments, kind, length):
    target = Target("a", **arguments)
    assert (target.kind, target.length) == (kind, pytest.approx(length))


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
    assert target.kind is TargetKind.POINTS
    assert target.points.tolist() == [[1, 2, 3]] * 2


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"controlPoints": []}, "no placed points"),
        ({"controlPoints": [{"position": [1, 2, 3], "positionStatus": "Placed"}]}, "'Placed'"),
        ({"type": "ROI"}, "type ROI"),
        ({"coordinateSystem": "IJK"}, "IJK"),
        ({"controlPoints": [{"position": [1, 2]}]}, "shape"),
        ({"controlPoints": [{"label": "x"}]}, "not a valid"),
    ],
)
def test_bad_markups_are_refused_with_their_cause(tmp_path, fields, cause):
    with pytest.raises(InputError, match=cause):
        read_targets(markups(tmp_path, **fields))


@pytest.mark.parametrize("kind", ["Curve", "ClosedCurve"])
@pytest.mark.parametrize("count", [3, 4, 9, 130])
def test_a_sparse_curve_is_followed_as_slicer_draws_it(tmp_path, kind, count):
    slicer = pytest.importorskip("slicer")
    points = np.random.default_rng(count).normal(0, 30, (count, 3))
    scene = slicer.vtkMRMLScene()
    node = scene.AddNewNodeByClass(f"vtkMRMLMarkups{kind}Node")
    for point in points:
        node.AddControlPoint(*point)
    (curve,) = read_targets(markups(tmp_path, points, type=kind))
    assert curve.points == pytest.approx(
        vtk_to_numpy(node.GetCurvePointsWorld().GetData()), abs=1e-4
    )


def test_bridges_and_loops_survive_writing(tmp_path):
    loop = Target("loop", SQUARE[[0, 1, 2, 3, 0]], bridged=[0, 0, 1, 0, 0])
    write_targets([loop], tmp_path / "a.mrk.json")
    (markup,) = read_markups(tmp_path / "a.mrk.json")
    assert (markup.kind, markup.bridged.tolist()) == ("ClosedCurve", [0, 0, 1, 0])
    assert np.flatnonzero(markup.target().bridged).mean() == 20


FCSV = "# columns = id,x,y,z,ow,ox,oy,oz,vis,sel,lock,label,desc,associatedNodeID\n"


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.csv", "label,l,p,s,defined\nA,1.5,2,-3,1\nB,0,0,0,0\n"),
        ("a.tsv", "label\tr\ta\ts\tdefined\r\nA, b\t-1.5\t-2\t-3\t1\r\n"),
        ("a.CSV", '\ufeffMy points;;;\n;;;\nLabel;S;L;P\n"Ä;";-3;1,5;2\n;;;\n'),
        ("a.fcsv", "# name = a\n# columns = label,x,y,z,sel,vis\nA,-1.5,-2,-3,1,1\n"),
        ("a.fcsv", f"# CoordinateSystem = 0,,,\n{FCSV}1,-1.5,-2,-3,0,0,0,1,1,1,0,A,,\n"),
        (
            "a.fcsv",
            f"# CoordinateSystem = LPS\n{FCSV}1,1.5,2,-3,0,0,0,1,1,1,0,A,,,2,0\n"
            "2,7,7,7,0,0,0,1,1,1,0,B,,,0,0\n",
        ),
    ],
)
def test_every_kind_of_table_gives_the_same_point(tmp_path, name, text):
    (tmp_path / name).write_bytes(text.encode())
    assert read_targets(tmp_path / name)[0].points.tolist() == [[1.5, 2, -3]]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("x,y,z\n1,2,3\n", "LPS or RAS"),
        ("l,p,s\n1,5,2,3\n", "line 2 has more cells"),
        ("l;p;s\n1,234;2.5;3\n", "line 2 has '2.5'"),
        ("l,p,s\n1,2,3\n1,nan,3\n", "line 3 has 'nan'"),
        ("l,p,s\n1,2", "line 2 has ''"),
        ("\n", "no header"),
        ("", "is empty"),
        ("l,p,s,defined\n1,2,3,1\n4,5,6", "cut off in line 3"),
    ],
)
def test_a_doubtful_table_is_refused_with_its_cause(tmp_path, text, cause):
    (tmp_path / "a.csv").write_text(text)
    with pytest.raises(InputError, match=cause):
        read_targets(tmp_path / "a.csv")


@pytest.mark.parametrize("seed", range(8))
def test_a_table_in_any_layout_gives_its_placed_points(tmp_path, seed):
    random = np.random.default_rng(seed)
    lps, placed = random.normal(0, 500, (20, 3)), random.random(20) < 0.7
    delimiter, mark = [",.", ";,", "\t.", "\t,"][seed % 4]
    axes, signs = [("lps", 1), ("ras", (-1, -1, 1))][seed // 4]
    rows = [[*axes, "defined", "label"]] + [
        [*(repr(value).replace(".", mark) for value in point), str(int(flag)), '"a, b; c"']
        for point, flag in zip((lps * signs).tolist(), placed, strict=True)
    ]
    lines = map(delimiter.join, np.array(rows)[:, random.permutation(5)])
    (tmp_path / "a.csv").write_bytes(random.choice(["\n", "\r\n", "\r"]).join(lines).encode())
    np.testing.assert_array_equal(read_targets(tmp_path / "a.csv")[0].points, lps[placed])


@pytest.mark.parametrize(
    ("name", "start", "point"),
    [("a.csv", "l,p,s\n", "1,2,x\n"), ("a.mrk.json", "[", '{"position":')],
)
def test_too_many_points_are_refused_before_any_is_parsed(tmp_path, name, start, point):
    (tmp_path / name).write_text(start + point * 501_000)
    with pytest.raises(InputError, match="limit of 500000"):
        read_targets(tmp_path / name)


def fork(path, space):
    """Two lines of 40 mm that share their first 20, as VMTK writes them."""
    along = np.arange(41.0)
    out = (along - 20).clip(0)
    lines = [np.c_[along - 0.4 * out, side * (0.8 * out + 0.01), along * 0] for side in (1, -1)]
    points = "\n".join(" ".join(map(str, point)) for point in np.concatenate(lines))
    cells = "\n".join(" ".join(map(str, [41, *range(n, n + 41)])) for n in (0, 41))
    path.write_text(
        f"# vtk DataFile Version 3.0\nSPACE={space}\nASCII\nDATASET POLYDATA\n"
        f"POINTS 82 float\n{points}\nLINES 2 84\n{cells}\n"
    )
    return path


@pytest.mark.parametrize(("space", "sign"), [("LPS", 1), ("RAS", -1)])
def test_a_models_shared_trunk_counts_once(tmp_path, space, sign):
    trunk, branch = read_targets(fork(tmp_path / "a.vtk", space))
    assert [step_lengths(t.points).sum() for t in (trunk, branch)] == pytest.approx(
        [40, 20], abs=0.1
    )
    assert branch.points[0] == pytest.approx((20 * sign, 0, 0), abs=0.1)


def test_a_truncated_model_is_refused_in_one_line(tmp_path, capfd):
    path = fork(tmp_path / "a.vtk", "LPS")
    path.write_bytes(path.read_bytes()[:-60])
    with pytest.raises(InputError, match="damaged"):
        read_targets(path)
    assert capfd.readouterr().err == ""


def test_slicers_and_vmtks_own_files(shared):
    folder = shared / "data/slicer-files"
    counts = {"afids_macaque.fcsv": 32, "afids_mni2009c.fcsv": 32, "ape_skull.fcsv": 41}
    counts |= {"slicer3_list.fcsv": 56, "slicer_L1.fcsv": 2, "points_lesion.mrk.json": 2}
    counts |= {"points_dental_upper.mrk.json": 27, "points_mouse_skull.mrk.json": 51}
    counts |= {f"curve_open_{n}.mrk.json": count for n, count in ((1, 14), (2, 22), (3, 18))}
    for name, count in (counts | {"curve_closed.mrk.json": 4}).items():
        assert len(read_markups(folder / name)[0].points) == count
    ras, lps = read_targets(folder / "gorilla_skull.fcsv", folder / "points_gorilla_skull.json")
    assert ras.points == pytest.approx(lps.points, abs=1e-3)
    for pattern, cause in (("*_empty.*", "no placed points"), ("roi_*", "type ROI")):
        for path in folder.glob(pattern):
            with pytest.raises(InputError, match=cause):
                read_targets(path)
    whole, split = (
        [step_lengths(t.points).sum() for t in read_targets(folder / f"vmtk_aorta_{name}.vtp")]
        for name in ("centerline", "branches")
    )
    assert whole == pytest.approx(split, abs=0.1) and whole[1] < 0.6 * whole[0]
    coronary = read_targets(folder / "vmtk_coronary_lca.vtp")
    assert len(coronary) == 5
    assert {(curve, end) for curve, end, *_ in find_junctions(coronary, 1)} == {
        (curve, 0) for curve in range(1, 5)
    }
