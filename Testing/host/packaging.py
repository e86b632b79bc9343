"""The files that ship. To rewrite CMake's lists from the tree: python -m Testing.host.packaging"""

import re
import shutil
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
# Common comes last: Slicer runs module files in no promised order, and this is the worst.
FOLDERS = [ROOT / name for name in ("NeuralUnfolding", "SkullRearrange", "Common")]
NOT_SHIPPED = {"CMakeLists.txt", "py.typed", "__pycache__"}
LIST = re.compile(r"set\(MODULE_PYTHON_(SCRIPTS|RESOURCES)\n([^)]*)\)")


def inTree(folder):
    paths = [path.relative_to(folder) for path in folder.rglob("*") if path.is_file()]
    names = sorted(
        path.as_posix()
        for path in paths
        if not any(part in NOT_SHIPPED or part.startswith(".") for part in path.parts)
    )
    return {
        "SCRIPTS": [name for name in names if name.endswith(".py")],
        "RESOURCES": [name for name in names if not name.endswith(".py")],
    }


def listed(folder):
    text = (folder / "CMakeLists.txt").read_text()
    return {kind: names.split() for kind, names in LIST.findall(text)}


def layOut(destination):
    """As the extension build does: the listed files of every module, in one folder."""
    for folder in FOLDERS:
        for name in (name for names in listed(folder).values() for name in names):
            target = destination / name
            assert not target.exists(), f"Two modules ship {name}."
            target.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(folder / name, target)


def update(folder):
    path, files = folder / "CMakeLists.txt", inTree(folder)

    def rewritten(match):
        return "\n  ".join([f"set(MODULE_PYTHON_{match[1]}", *files[match[1]], ")"])

    path.write_text(LIST.sub(rewritten, path.read_text()))


if __name__ == "__main__":
    for each in FOLDERS:
        update(each)
