"""The settings of each stage."""

from dataclasses import dataclass

from neural_anatomy.settings import DEVICES, Settings, setting

BONE_HU = 200


@dataclass(frozen=True)
class BoneSettings(Settings):
    threshold_hu: int = setting(
        BONE_HU, "the Hounsfield units at which bone begins in a CT", limits=(100, 1000)
    )
    trust_header: bool = setting(
        False, "take the scan's orientation and spacing as right, however odd the head looks"
    )


@dataclass(frozen=True)
class ResectSettings(Settings):
    margin_mm: float = setting(10.0, "of sound bone around a painted lesion", limits=(0.0, 30.0))
    saw_mm: float = setting(1.5, "the width of the saw's cut, for the guide", limits=(1.0, 4.0))


@dataclass(frozen=True)
class CompleteSettings(Settings):
    device: str = setting("auto", "where the networks run", choices=DEVICES)


@dataclass(frozen=True)
class RefineSettings(Settings):
    refine: str = setting(
        "learned",
        "how the coarse skull reaches full resolution",
        choices=("learned", "hash", "kdtree", "spline"),
    )
    neighbourhood: int = setting(3, "voxels a side that hash and kdtree compare", choices=(3, 5))


@dataclass(frozen=True)
class ContourSettings(Settings):
    contour_source: str = setting(
        "estimate",
        "what the outer face follows: our estimate, the mirrored other side, or the earlier scan",
        choices=("estimate", "mirror", "earlier"),
    )


@dataclass(frozen=True)
class TrainSettings(Settings):
    minutes: float = setting(20.0, "how long to train, earlier runs included", limits=(0, 100_000))
    device: str = setting("auto", "where to train", choices=DEVICES)
