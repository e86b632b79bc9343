"""A training run's folder: its checkpoint and its weights. Needs torch, scipy and numpy alone."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import BinaryIO

import numpy as np
import torch

from neural_anatomy.core.devices import choose_device
from neural_anatomy.progress import Job, Progress
from skull_rearrange.completion.model import Model
from skull_rearrange.completion.weights import compacted
from skull_rearrange.settings import TrainSettings
from skull_rearrange.training.pack import Pack
from skull_rearrange.training.trainer import Trainer

CHECKPOINT_SECONDS = 60


def write_whole(path: Path, write: Callable[[BinaryIO], object]) -> None:
    """Let `write` fill a temporary file, which then replaces `path` in one step."""
    path.parent.mkdir(parents=True, exist_ok=True)
    unfinished = path.with_suffix(".unfinished")
    with unfinished.open("wb") as file:
        write(file)
    unfinished.replace(path)


def train_in_folder(
    pack_path: Path, folder: Path, settings: TrainSettings, start_from: Path | None = None
) -> Job[dict[str, float]]:
    """Train, or go on from the folder's checkpoint, and write weights.npz and training.json.

    Args:
        pack_path: The packed training set.
        folder: The run's folder.
        settings: How long and where to train.
        start_from: Weights to begin with, where the folder has no checkpoint.

    Returns:
        The figures in training.json.
    """
    device, checkpoint = choose_device(settings.device), folder / "checkpoint.pt"
    yield Progress("Building the shape prior", 0)
    with pack_path.open("rb") as file:
        trainer = Trainer(Pack.load(file), device)
    if checkpoint.exists():
        trainer.load_state_dict(torch.load(checkpoint, device, weights_only=True))
    elif start_from:
        earlier = Model.from_arrays(dict(np.load(start_from)), device)
        trainer.networks.load_state_dict(earlier.networks.state_dict())
    saved_at = trainer.seconds
    for progress in trainer.train(60 * settings.minutes):
        if trainer.seconds > saved_at + CHECKPOINT_SECONDS or progress.fraction >= 1:
            write_whole(checkpoint, lambda file: torch.save(trainer.state_dict(), file))
            saved_at = trainer.seconds
        yield progress
    yield Progress("Calibrating on held-out heads", 1)
    figures = trainer.assess() | {"steps": trainer.steps, "heads": len(trainer.shares)}
    arrays = compacted(trainer.model(figures["band"]).to_arrays())
    write_whole(folder / "weights.npz", lambda file: np.savez_compressed(file, **arrays))  # type: ignore[arg-type]
    write_whole(folder / "training.json", lambda file: file.write(json.dumps(figures).encode()))
    return figures
