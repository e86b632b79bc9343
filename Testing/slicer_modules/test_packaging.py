import ast
import json
import subprocess
import sys

import pytest

from Testing.host.packaging import FOLDERS, ROOT, inTree, layOut, listed

INSTALLED = """
import sys
from pathlib import Path
from Testing.host.application import Host

folder, scene = map(Path, sys.argv[1:3])
if sys.argv[3] == "without torch":
    from importlib.machinery import PathFinder

    find = PathFinder.find_spec  # None in sys.modules would break scipy, which looks there
    PathFinder.find_spec = lambda name, *more: None if name == "torch" else find(name, *more)
host = Host()
host.catchErrors()
host.load([folder])
assert not {"scipy", "neural_unfolding.scene"} & sys.modules.keys(), "start-up must be quick"
if sys.argv[3] == "with torch":
    for name in ("NeuralUnfolding", "SkullRearrange"):
        host.select(name)
        host.reloadAndTest(name)
    assert host.scene.WriteToMRB(str(scene))
else:
    assert host.scene.ReadFromMRB(str(scene), True)
    for name, setting in (("NeuralUnfolding", "pixel"), ("SkullRearrange", "clearance_mm")):
        panel = host.select(name).panel
        isSkull = name == "SkullRearrange"
        selector = panel.ui.skullSelector if isSkull else panel.ui.volumeSelector
        sample = host.scene.GetFirstNodeByName("Sample skull" if isSkull else "Sample chest")
        selector.setCurrentNode(sample)
        host.settle(panel)
        status = panel.ui.statusLabel.text.split("\\n")[0]
        assert status.endswith("Every check passed." if isSkull else "is ready."), status
        before = panel.workflow.result()["storedChecksum"]
        panel.form.controls[setting].input.value = 0.8
        host.settle(panel)
        assert panel.workflow.result()["storedChecksum"] != before, panel.ui.statusLabel.text
        host.folderToChoose = str(scene.with_name(name))
        host.click(panel.ui.exportButton)
        host.settle(panel)
        assert Path(host.folderToChoose, "report.json").exists(), host.dialogs
    panel.form.controls["device"].input.currentIndex = 1
    host.click(panel.ui.applyButton)
    assert "extension named PyTorch" in host.dialogs.pop()
assert not host.errors and not host.dialogs, (host.errors, host.dialogs)
for name, module in sys.modules.items():
    if name.startswith(("neural_", "skull_")):
        assert folder in Path(module.__file__).parents, name
print("All is well.")
"""


@pytest.mark.parametrize("folder", FOLDERS, ids=lambda folder: folder.name)
def test_cmake_lists_every_file(folder):
    assert listed(folder) == inTree(folder), "Run: python -m Testing.host.packaging"
    assert f"add_subdirectory({folder.name})" in (ROOT / "CMakeLists.txt").read_text()


def test_dropping_the_repository_finds_the_three_modules_and_nothing_else():
    """Slicer looks at the folder and those directly in it, but for packages."""
    folders = [ROOT, *(path for path in ROOT.iterdir() if not (path / "__init__.py").exists())]
    found = [
        path
        for folder in folders
        for path in folder.glob("*.py")
        for node in ast.parse(path.read_bytes()).body
        if isinstance(node, ast.ClassDef)
        and node.name == path.stem
        and list(map(ast.unparse, node.bases)) == ["ScriptedLoadableModule"]
    ]
    assert sorted(found) == sorted(path for folder in FOLDERS for path in folder.glob("*.py"))
    assert len(found) == 3


def test_modules_describe_themselves(host):
    modules = sys.modules["slicer"].modules
    assert modules.neuralanatomycommon.hidden and modules.neuralanatomycommon.title
    for name, words in (
        ("NeuralUnfolding", ("flatten", "reformat", "ribs")),
        ("SkullRearrange", ("cranioplasty", "implant")),
    ):
        module = getattr(modules, name.lower())
        assert all(word in module.helpText for word in words)
        assert module.dependencies == ["NeuralAnatomyCommon"]
        assert (ROOT / name / "Resources" / "Icons" / f"{name}.png").exists()


def test_the_catalog_entry_agrees_with_cmake():
    entry = json.loads((ROOT / "NeuralAnatomy.json").read_text())
    cmake = (ROOT / "CMakeLists.txt").read_text()
    assert entry.keys() >= {"$schema", "category", "scm_url"}
    assert "project(NeuralAnatomy)" in cmake
    assert f'EXTENSION_DEPENDS "{";".join(entry["build_dependencies"])}"' in cmake


def test_the_installed_modules_pass_their_self_tests_and_reopen_the_scene_without_torch(tmp_path):
    folder = tmp_path / "qt-scripted-modules"
    layOut(folder)
    for run in ("with torch", "without torch"):
        command = [sys.executable, "-c", INSTALLED, folder, tmp_path / "scene.mrb", run]
        process = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
        assert "All is well." in process.stdout, process.stderr[-3000:]
