"""Imports point only downward, and each layer uses only the libraries that it is allowed."""

import ast
import subprocess
import sys
import tomllib
from importlib.util import resolve_name
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[1]
PACKAGES = {
    "Common": "neural_anatomy",
    "NeuralUnfolding": "neural_unfolding",
    "SkullRearrange": "skull_rearrange",
}
# Each layer: the one that it stands on, and the libraries that it adds.
LAYERS = {
    "settings": (None, set(sys.stdlib_module_names) - {"argparse"}),
    "core": ("settings", {"numpy", "scipy", "torch"}),
    "jobs": ("core", {"vtkmodules", "SimpleITK"}),
    "files": ("jobs", {"pydicom", "PIL"}),
    "api": ("files", set()),
    "command": ("api", {"argparse", "tqdm"}),
    "scene": ("files", {"slicer", "vtk"}),
    "panel": ("scene", {"qt", "ctk", "PyTorchUtils"}),
}
NETWORK = {"socket", "ssl", "http", "urllib", "ftplib", "smtplib", "xmlrpc", "webbrowser"}
HEAVY = {"numpy", "scipy", "torch", "vtkmodules", "SimpleITK", "PIL", "pydicom"}
SOURCES = sorted(path for folder in PACKAGES for path in (ROOT / folder).rglob("*.py"))
COMMANDS = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["scripts"]


def layer_of(module):
    package, name, *_ = [*module.split("."), "__init__"]
    if package not in PACKAGES.values():
        return "panel"  # a Slicer module's own file
    if name in LAYERS:
        return name
    return "command" if name.endswith("_command") else "settings"


def allowed(layer):
    """The names of the layers and of the libraries that a layer may import."""
    below, libraries = LAYERS[layer]
    return {layer} | libraries | (allowed(below) if below else set())


def imports(source, module):
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            base = resolve_name("." * node.level + (node.module or ""), module.rpartition(".")[0])
            yield from (f"{base}.{alias.name}" for alias in node.names)


def forbidden_imports(source, module, own_package):
    usable = allowed(layer_of(module))
    for name in imports(source, module):
        top = name.partition(".")[0]
        if (layer_of(name) if top in (own_package, "neural_anatomy") else top) not in usable:
            yield name


def test_every_import_is_allowed_in_its_layer():
    faults = []
    for path in SOURCES:
        folder, *parts = path.relative_to(ROOT).with_suffix("").parts
        source, module = path.read_text(encoding="utf-8"), ".".join(parts)
        faults += [(module, name) for name in forbidden_imports(source, module, PACKAGES[folder])]
    assert SOURCES
    assert not faults


@pytest.mark.parametrize(
    ("module", "source"),
    [
        ("skull_rearrange.settings", "import numpy"),
        ("skull_rearrange.core.a", "from skull_rearrange import jobs"),
        ("skull_rearrange.core.a", "from ..files import b"),
        ("skull_rearrange.jobs.a", "def late():\n import matplotlib"),
        ("skull_rearrange.files.a", "import slicer"),
        ("skull_rearrange.scene.a", "import qt"),
        ("skull_rearrange.command", "import skull_rearrange.scene.a"),
        ("SkullRearrange", "import neural_unfolding"),
    ],
)
def test_a_wrong_import_is_noticed(module, source):
    assert list(forbidden_imports(source, module, "skull_rearrange"))


def test_no_init_imports_anything_and_nothing_edits_the_path():
    for path in SOURCES:
        source = path.read_text(encoding="utf-8")
        assert "sys.path" not in source, path
        assert path.name != "__init__.py" or not list(imports(source, "a.b")), path


def test_nothing_imports_a_way_to_the_network():
    """The layers already keep out every other library."""
    for path in SOURCES:
        source = path.read_text(encoding="utf-8")
        assert not NETWORK & {name.partition(".")[0] for name in imports(source, "a.b")}, path
        assert "torch.hub" not in source and "downloadFile" not in source, path


def test_every_test_folder_is_a_package():
    """Otherwise pytest puts it on the path, where it hides the package of the same name."""
    folders = {path.parent for path in (ROOT / "Testing").rglob("*.py")}
    assert [folder for folder in folders if not (folder / "__init__.py").exists()] == []


@pytest.mark.parametrize("command", COMMANDS)
def test_help_answers_without_the_heavy_libraries(command):
    module, function = COMMANDS[command].split(":")
    script = f"import sys; sys.modules.update(dict.fromkeys({sorted(HEAVY)})); "
    script += f"from {module} import {function}; {function}()"
    process = subprocess.run([sys.executable, "-c", script, "--help"], capture_output=True)
    assert process.stdout.startswith(f"usage: {command}".encode()), process.stderr
