"""Imports run against the flow of data, and each layer uses only its own libraries."""

import ast
import subprocess
import sys
import tomllib
from importlib.util import resolve_name
from itertools import pairwise
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[1]
PACKAGES = {
    "Common": "neural_anatomy",
    "NeuralUnfolding": "neural_unfolding",
    "SkullRearrange": "skull_rearrange",
}
# In the order in which data flows. A stage imports only those before it.
STAGES = {
    "neural_anatomy": (),
    "neural_unfolding": ("targets", "fit", "reformat", "quality"),
    "skull_rearrange": ("bone", "completion", "implant", "checks"),
}
PATHS = {"pathlib", "shutil", "tempfile", "glob"}
NETWORK = {"socket", "ssl", "http", "urllib", "ftplib", "smtplib", "xmlrpc", "webbrowser"}
HEAVY = {"numpy", "scipy", "torch", "vtkmodules", "SimpleITK", "PIL", "pydicom"}
SOURCES = sorted(path for folder in PACKAGES for path in (ROOT / folder).rglob("*.py"))
COMMANDS = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["scripts"]


def layers(package):
    """For each layer of a package: the layers that it stands on, and the libraries that it adds."""
    chain = ("core", *STAGES[package], "jobs")
    table = {
        "settings": ([], set(sys.stdlib_module_names) - PATHS - {"argparse"}),
        "errors": (["settings"], {"pathlib"}),
        "core": (["settings"], {"numpy", "scipy", "torch", "vtkmodules", "SimpleITK"}),
        **{later: ([earlier], set()) for earlier, later in pairwise(chain)},
        "files": (["jobs"], {"pydicom", "PIL", *PATHS}),
        "api": (["files"], set()),
        "command": (["api"], {"argparse", "tqdm"}),
        "scene": (["files"], {"slicer", "vtk"}),
        "panel": (["scene"], {"qt", "ctk", "PyTorchUtils"}),
    }
    if package == "skull_rearrange":
        table["training"] = (["completion"], set())
        table["files"][0].append("training")
    return table


def layer_of(module):
    package, name, *_ = [*module.split("."), "__init__"]
    if package not in STAGES:
        return "panel"  # a Slicer module's own file
    if name in layers(package):
        return name
    return "command" if name.endswith("_command") else "settings"


def allowed(layer, package):
    """The names of the layers and of the libraries that a layer may import."""
    below, libraries = layers(package)[layer]
    return {layer, "errors", *libraries}.union(*(allowed(each, package) for each in below))


def imports(source, module):
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            base = resolve_name("." * node.level + (node.module or ""), module.rpartition(".")[0])
            yield from (f"{base}.{alias.name}" for alias in node.names)


def forbidden_imports(source, module, own_package):
    usable = allowed(layer_of(module), own_package)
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
        ("skull_rearrange.bone.a", "from skull_rearrange import completion"),
        ("skull_rearrange.implant.a", "from ..checks import b"),
        ("skull_rearrange.checks.a", "from ..jobs import b"),
        ("skull_rearrange.checks.a", "from pathlib import Path"),
        ("skull_rearrange.checks.a", "from neural_anatomy.files import volumes"),
        ("skull_rearrange.checks.a", "from ..training import b"),
        ("skull_rearrange.training.a", "from ..implant import b"),
        ("neural_unfolding.targets.a", "from ..fit import b"),
        ("neural_unfolding.fit.fast.a", "from ...reformat import b"),
        ("neural_unfolding.reformat.a", "from ..quality import b"),
        ("neural_unfolding.quality.a", "import PIL"),
        ("skull_rearrange.jobs.a", "def late():\n import matplotlib"),
        ("skull_rearrange.files.a", "import slicer"),
        ("skull_rearrange.scene.a", "import qt"),
        ("skull_rearrange.command", "import skull_rearrange.scene.a"),
        ("SkullRearrange", "import neural_unfolding"),
    ],
)
def test_a_wrong_import_is_noticed(module, source):
    package = module.partition(".")[0].replace("SkullRearrange", "skull_rearrange")
    assert list(forbidden_imports(source, module, package))


def test_every_folder_of_a_package_is_a_layer():
    for folder, package in PACKAGES.items():
        found = {path.parent.name for path in (ROOT / folder / package).glob("*/__init__.py")}
        if STAGES[package]:
            assert found - {"training"} == {*STAGES[package], "jobs", "files", "scene", "panel"}
        else:
            assert found == {"core", "files", "scene", "panel"}


def run_without(libraries, script, *arguments):
    script = f"import sys; sys.modules.update(dict.fromkeys({sorted(libraries)})); {script}"
    return subprocess.run([sys.executable, "-c", script, *arguments], capture_output=True)


def test_training_needs_only_torch_scipy_and_numpy():
    """So that a packed training set can be taken to a bare GPU machine."""
    names = [path.stem for path in SOURCES if path.parent.name == "training"]
    modules = ["files.training_run", *(f"training.{name}" for name in names)]
    script = "; ".join(f"import skull_rearrange.{module}" for module in modules)
    process = run_without(HEAVY - {"torch", "scipy", "numpy"}, script)
    assert names and process.returncode == 0, process.stderr.decode()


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
    process = run_without(HEAVY, f"from {module} import {function}; {function}()", "--help")
    assert process.stdout.startswith(f"usage: {command}".encode()), process.stderr
