"""The settings of each stage: fit, read out, export."""

from dataclasses import dataclass

from neural_anatomy.settings import DEVICES, Settings, setting


@dataclass(frozen=True)
class FitSettings(Settings):
    """How the sheet is fitted. Help that starts with a method's name applies only to it."""

    method: str = setting("fast", "how the sheet is fitted", choices=("fast", "paper"))
    device: str = setting("auto", "paper: where the network runs", choices=DEVICES)
    target_weight: float = setting(
        2.0, "how hard the sheet is pulled to the targets", limits=(0.001, 20)
    )
    distortion_weight: float = setting(
        1.0, "how hard the sheet keeps its lengths", limits=(0.05, 20)
    )
    smoothness: float = setting(1.0, "fast: how hard the sheet resists bending", limits=(0.05, 100))
    importance: str = setting(
        "auto",
        "how much more lengths count near the targets; auto is focused, or weak for paper",
        choices=("auto", "focused", "strict", "weak", "none"),
    )
    image_loss: str = setting(
        "none",
        "what else the sheet seeks: voxels like those on the targets, or an organ's mask",
        choices=("none", "intensity", "mask"),
    )
    image_weight: float = setting(1.0, "how hard the image loss pulls", limits=(0.01, 20))
    second_sheet: bool = setting(True, "fit curves that one sheet cannot hold again, on others")
    steps: int = setting(5000, "paper: the most steps of descent", limits=(1, 100_000))
    pairs: int = setting(50_000, "paper: point pairs in each step", limits=(100, 500_000))
    sampler: str = setting(
        "importance", "paper: where points are drawn", choices=("importance", "uniform", "hybrid")
    )
    regulariser: str = setting(
        "multi-scale", "paper: the distortion loss", choices=("multi-scale", "fixed", "j1", "j2")
    )
    pair_distance: float = setting(
        10.0, "paper: mm between the points of the fixed regulariser", limits=(0.1, 200)
    )
    stop_movement: float = setting(
        0.01, "paper: stop once 100 steps move the sheet by fewer mm on average", limits=(0, 10)
    )


@dataclass(frozen=True)
class ReadoutSettings(Settings):
    """How the scan is resampled on a fitted sheet."""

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
    """The grey window of the preview pictures, in the scan's own values."""

    window: float = setting(
        0.0, "width of the preview's grey window; 0 takes it from the image", limits=(0, 1e9)
    )
    level: float = setting(0.0, "centre of that window, if one is given", limits=(-1e9, 1e9))
