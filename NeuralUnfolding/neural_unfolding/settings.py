"""The settings of each stage: fit, read out, export."""

from dataclasses import dataclass

from neural_anatomy.settings import DEVICES, Settings, setting


@dataclass(frozen=True)
class FitSettings(Settings):
    method: str = setting("fast", "how the sheet is fitted", choices=("fast",))
    device: str = setting("auto", "where the fit runs", choices=DEVICES)
    target_weight: float = setting(
        2.0, "how hard the sheet is pulled to the targets", limits=(0.001, 20)
    )
    distortion_weight: float = setting(
        1.0, "how hard the sheet keeps its lengths", limits=(0.05, 20)
    )
    smoothness: float = setting(1.0, "how hard the sheet resists bending", limits=(0.05, 100))
    importance: str = setting(
        "focused",
        "how much more lengths count near the targets",
        choices=("focused", "strict", "weak", "none"),
    )


@dataclass(frozen=True)
class ReadoutSettings(Settings):
    pixel: float = setting(
        0.0, "pixel size in mm; 0 is 0.5 mm, or less for a micro-scan", limits=(0, 10)
    )
    margin: float = setting(
        0.0, "mm shown beyond the targets; 0 is 10 mm, or less for a micro-scan", limits=(0, 100)
    )
    interpolation: str = setting(
        "linear", "how voxels are read; choose nearest for labels", choices=("linear", "nearest")
    )


@dataclass(frozen=True)
class ExportSettings(Settings):
    window: float = setting(
        0.0, "width of the preview's grey window; 0 takes it from the image", limits=(0, 1e9)
    )
    level: float = setting(0.0, "centre of that window, if one is given", limits=(-1e9, 1e9))
