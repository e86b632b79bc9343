import json

import pytest
import slicer

from Testing.test_docs import examples


@pytest.mark.parametrize("code", list(examples(in_slicer=True)))
def test_an_example_for_the_python_console_runs_and_exports(host, code, tmp_path):
    exec(code, {"slicer": slicer, "folder": str(tmp_path)})
    assert json.loads((tmp_path / "report.json").read_text())["files"]
