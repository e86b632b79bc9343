import csv
from pathlib import Path

import pytest

from neural_anatomy.cohort_command import Outcome, add_cohort, run_cases
from neural_anatomy.command import Parser, add_settings, run_command
from neural_anatomy.errors import InputError
from neural_anatomy.files.folders import result_folder
from skull_rearrange.part_settings import ExportSettings

FAULTS = {"bad": InputError("It is bad."), "bug": KeyError(1), "stop": KeyboardInterrupt()}


def run(folder, table, *flags):
    parser, seen = Parser(prog="tool"), {}
    parser.add_argument("scan", nargs="?", type=Path)
    parser.add_argument("-o", "--output", type=Path)
    parser.add_argument("--sample", action="store_true")
    add_settings(parser, ExportSettings)
    parser.add_argument("--gap", type=float)
    parser.add_argument("--label", type=int)
    parser.add_argument("more", nargs="*", type=Path)
    parser.add_argument("--segment", action="append", default=[])
    parser.add_argument("--preset", choices=["ribs"])
    parser.add_argument("--dicom", nargs="?", const=True, type=Path)
    add_cohort(parser, "scan")

    def one(arguments, name):
        if name in FAULTS:
            raise FAULTS[name]
        seen[name] = arguments
        return Outcome(name != "torn", [name], {"depth": -1.5})

    (folder / "cases.csv").write_bytes(table if isinstance(table, bytes) else table.encode())
    words = ["--cohort", str(folder / "cases.csv"), "-o", str(folder / "out"), "--jobs=1", *flags]
    return run_command(parser, lambda shared: run_cases(parser, shared, one), words), seen


def summary(folder):
    with (folder / "out" / "summary.csv").open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file, quoting=csv.QUOTE_NONNUMERIC))


@pytest.mark.parametrize(
    "table",
    [
        "case,scan,mould,case-id,# remarks\n007,頭 1.nrrd,no,,fine\nb,b.nrrd,,-x\n",
        "\ufeffA\r\n\r\nCase ;Scan;Mould;case_id;\r\n007;頭 1.nrrd;FALSE\r\n;;\r\nb;b.nrrd;;-x;",
        'scan\tcase\tmould\tcase id\n"頭 1.nrrd"\t007\t0\nb.nrrd\tb\t\t-x\n',
    ],
)
def test_a_row_overrides_the_flags_and_its_paths_start_at_the_table(tmp_path, table):
    status, seen = run(tmp_path, table, "--mould")
    assert status == 0
    assert (seen["007"].scan, seen["007"].mould) == (tmp_path / "頭 1.nrrd", False)
    assert (seen["b"].output, seen["b"].mould, seen["b"].case_id) == (
        tmp_path / "out/b",
        True,
        "-x",
    )


@pytest.mark.parametrize(
    ("names", "status", "expected"),
    [
        ("bad bug torn a", 2, ["error", "error", "FAILED", "passed"]),
        ("torn a", 3, ["FAILED", "passed"]),
        ("a stop b", 130, ["passed", "not run", "not run"]),
    ],
)
def test_the_summary_tells_each_cases_fate(tmp_path, names, status, expected):
    assert run(tmp_path, "case,scan\n" + "".join(f"{n},s\n" for n in names.split()))[0] == status
    assert [row["status"] for row in summary(tmp_path)] == expected


def test_names_stay_text_and_inside_the_folder(tmp_path):
    _, seen = run(tmp_path, 'case,scan\n=1+1,s\n../up,s\n"a,""b""",s\n007,s\nNUL,s\n')
    rows = summary(tmp_path)
    assert [row["case"] for row in rows] == ["'=1+1", "../up", 'a,"b"', "007", "NUL"]
    assert [one.output.name for one in seen.values()] == ["=1+1", "_._up", "a,_b_", "007", "_NUL"]
    assert {one.output.parent for one in seen.values()} == {tmp_path / "out"}
    assert (rows[0]["messages"], rows[0]["depth"]) == ("'=1+1", -1.5)


def test_an_earlier_result_is_never_passed_off_as_this_runs(tmp_path):
    (tmp_path / "out" / "bad").mkdir(parents=True)
    (tmp_path / "out" / "bad" / "report.json").write_text("{}")
    run(tmp_path, "case,scan\nbad,s\n")
    (row,) = summary(tmp_path)
    assert row["folder"] == "" and "earlier run" in row["messages"]


@pytest.mark.parametrize(
    ("table", "cause"),
    [
        ("", "is empty"),
        ("\n", "no header"),
        ("case,scan\n", "no case"),
        ("case,scan,mold\na,s,yes\n", "'mold'"),
        ("case,scan\na,s\nA,t\n", "line 3"),
        ("case,scan\na/b,s\na:b,t\n", "line 3"),
        ("case,scan\n,s\n", "line 2"),
        ("case,scan\na,s,1\n", "commas"),
        ("case,scan\nü,s\n".encode("cp1252"), "UTF-8"),
    ],
)
def test_a_doubtful_table_is_refused_before_any_case(tmp_path, capsys, table, cause):
    assert run(tmp_path, table) == (2, {})
    assert cause in capsys.readouterr().err
    assert not (tmp_path / "out").exists()


def test_a_decimal_comma_is_read_unless_it_could_mark_thousands(tmp_path):
    _, seen = run(tmp_path, "case;scan;gap\na;s;0,75\nb;s;1,250\n")
    assert {name: one.gap for name, one in seen.items()} == {"a": 0.75}
    assert "1,250" in summary(tmp_path)[1]["messages"]


def test_whole_numbers_may_have_a_point_but_text_keeps_it(tmp_path):
    _, seen = run(tmp_path, "case,scan,label,mould,case_id\na,s,7.0,1.0,1.0\nb,s,7.5\n")
    assert [(one.label, one.mould, one.case_id) for one in seen.values()] == [(7, True, "1.0")]


def test_a_result_that_a_row_names_is_not_replaced(tmp_path):
    with result_folder(tmp_path / "out", {}) as new:
        (new / "whole.nrrd").touch()
    assert run(tmp_path, "case,scan\na,out/whole.nrrd\n") == (2, {})
    assert (tmp_path / "out" / "whole.nrrd").exists()


def test_repeated_columns_add_to_the_flags_and_reach_no_other_case(tmp_path):
    table = "case,more,scan,more,segment,dicom\na,x,s,y,two,no\nb,,s,,,d\nc,,s\n"
    _, seen = run(tmp_path, table, "--segment=one", "--dicom")
    assert [(one.more, one.segment, one.dicom) for one in seen.values()] == [
        ([tmp_path / "x", tmp_path / "y"], ["one", "two"], None),
        ([], ["one"], tmp_path / "d"),
        ([], ["one"], True),
    ]


@pytest.mark.parametrize("column", ["preset", "mould", "gap", "label"])
def test_a_bad_cell_is_quoted_with_its_column(tmp_path, column):
    assert run(tmp_path, f"case,scan,{column}\na,s,maybe\n") == (2, {})
    message = summary(tmp_path)[0]["messages"]
    assert message.startswith(f"{column} must be") and "'maybe'" in message
