"""Scenes saved with release 0.1.0 open whole, and those of an unknown version are not hidden."""

import pytest

from Testing.released import contents
from Testing.released.test_stored import FOLDER, RECORDED, assert_holds

SCENES = {"NeuralUnfolding": "unfolding.mrb", "SkullRearrange": "implants.mrb"}


def openScene(host, module):
    assert host.scene.ReadFromMRB(str(FOLDER / SCENES[module]), True)
    return host.logic(module)


def test_an_unfolding_scene_opens_whole_and_up_to_date(host, tmp_path):
    logic = openScene(host, "NeuralUnfolding")
    assert_holds(contents.of_unfolding_scene(logic), RECORDED["unfolding_scene"])
    assert logic.workflow.isCurrent()
    logic.export(str(tmp_path))
    assert (tmp_path / "fit.json").is_file()


def test_an_implant_scene_opens_whole_and_up_to_date(host, tmp_path):
    logic = openScene(host, "SkullRearrange")
    assert_holds(contents.of_skull_scene(logic), RECORDED["skull_scene"])
    (implant,) = logic.export(str(tmp_path))["implants"]  # an out-of-date one is refused
    assert implant["side"] == "left" and implant["file"].startswith("A-17-implant-1")


@pytest.mark.parametrize("module", SCENES)
def test_the_user_is_told_of_a_result_of_an_unknown_version(host, module):
    logic = openScene(host, module)
    record = logic.workflow.result().record
    record.SetParameter("version", "99")
    with pytest.warns(UserWarning, match="format version 99"):
        assert logic.workflow.result() is None
        host.settle(panel := host.select(module).panel)
    status = panel.ui.statusLabel
    assert "format version 99" in status.text and status.styleSheet
    assert record.GetNodeReference("Input").GetName() in status.text
    assert record.GetNodeReference("Stored") is not None
