"""The settings of each stage."""

from dataclasses import dataclass

from neural_anatomy.settings import DEVICES, Settings, setting


@dataclass(frozen=True)
class CompleteSettings(Settings):
    device: str = setting("auto", "where the networks run", choices=DEVICES)


@dataclass(frozen=True)
class RefineSettings(Settings):
    refine: str = setting(
        "learned", "how the coarse skull reaches full resolution", choices=("learned", "spline")
    )
