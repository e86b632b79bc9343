"""The real cases and their scorer, from the folder `shared` beside the checkout."""

import runpy
from pathlib import Path

import numpy as np

from neural_unfolding import api

SHARED = Path(__file__).resolve().parents[3] / "shared"
DATA = SHARED / "data" / "unfolding"
if not DATA.is_dir():
    raise SystemExit(f"This benchmark needs the cases in {DATA}.")
NAMES = sorted(path.name for path in DATA.iterdir() if path.is_dir())
score = runpy.run_path(str(SHARED / "score" / "unfolding.py"))["score"]


def curves(name: str) -> list[api.Target]:
    return api.read_targets(DATA / name / "centerlines.mrk.json")


def scan(name: str) -> api.Volume:
    paths = (DATA / name / f"{kind}.nii.gz" for kind in ("volume", "labels"))
    return api.read_scan(next(path for path in paths if path.exists()))


def all_points(targets: list[api.Target]) -> np.ndarray:
    return np.concatenate([target.points for target in targets])
