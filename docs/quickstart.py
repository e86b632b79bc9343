"""Make the environment in .venv, and run both commands on their built-in samples."""

import os
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
PROGRAMS = ROOT / ".venv" / ("Scripts" if os.name == "nt" else "bin")
COMMANDS = ("neural-unfold", "skull-rearrange")


def run(program: str, *arguments: str | Path) -> None:
    if status := subprocess.run([PROGRAMS / program, *arguments], cwd=ROOT).returncode:
        sys.exit(f"{program} ended with status {status}.")


def main() -> None:
    print("Installing into .venv. The first time takes a few minutes.", flush=True)
    venv.create(ROOT / ".venv", with_pip=True, symlinks=os.name != "nt")
    run("python", "-m", "pip", "install", "--quiet", "-r", "requirements.txt", "-e", ".")
    for command in COMMANDS:
        print(f"\n{command} --sample -o results/{command}", flush=True)
        run(command, "--sample", "-o", Path("results", command))
    print("\nThe pictures are:")
    for command in COMMANDS:
        print(" ", ROOT / "results" / command / "preview.png")


if __name__ == "__main__":
    main()
