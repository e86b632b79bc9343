"""The settings of the stages around a fit: finding curves, viewing, and export."""

from dataclasses import dataclass, field

from neural_anatomy.settings import Settings, setting


@dataclass(frozen=True)
class CenterlineSettings(Settings):
    """How centerlines are found in segments."""

    structure: str = setting(
        "auto",
        "a vessel keeps its branches and gaps, a bone is one curve with its breaks bridged, and a "
        "plate is laid flat through its middle; auto takes ribs for bones, flat shapes for plates "
        "and the rest for vessels",
        choices=("auto", "vessel", "bone", "plate"),
    )
    min_length: float = setting(
        0.0, "mm below which a loose piece or an end branch gets no curve", limits=(0, 1000)
    )


@dataclass(frozen=True)
class ViewSettings(Settings):
    """Which side, layer, slab or spin of a fitted sheet is shown."""

    view: str = setting(
        "auto",
        "the side that the sheet is seen from",
        choices=("auto", "front", "feet", "left", "fingers-up"),
    )
    depth: float = setting(0.0, "mm from the sheet, away from the viewer", limits=(-50, 50))
    slab: float = setting(0.0, "thickness in mm; 0 is one layer", limits=(0, 60))
    projection: str = setting(
        "maximum", "what a slab shows", choices=("maximum", "minimum", "mean")
    )
    hide_bone: bool = setting(False, "leave bone out of a vessel slab")
    names: bool = setting(True, "write each curve's name beside it")
    spin: float = setting(
        0.0, "degrees by which each rib or vessel is turned about its own axis", limits=(-180, 180)
    )


@dataclass(frozen=True)
class FilingSettings(Settings):
    """Which optional files are exported beside the flat image."""

    stack: float = setting(
        0.0, "also write the layers up to this many mm to each side", limits=(0, 50)
    )
    mesh: bool = setting(False, "also write the sheet as a mesh")


@dataclass(frozen=True)
class Preset:
    """The settings for one anatomy, by name. The window and level are in HU, for a CT only."""

    window: float
    level: float
    settings: dict[str, str | float] = field(default_factory=dict)


PRESETS = {
    "ribs": Preset(1500, 450, {"structure": "bone", "view": "front", "slab": 0.0}),
    "skull": Preset(1800, 850, {"slab": 5.0, "projection": "mean"}),
    "haematoma": Preset(120, 55, {"depth": 5.5, "slab": 2.0, "projection": "mean"}),
    "cerebral": Preset(700, 250, {"structure": "vessel", "view": "feet", "slab": 4.0}),
    "hand": Preset(2000, 500, {"structure": "bone", "view": "fingers-up", "slab": 0.0}),
    "abdominal": Preset(900, 250, {"structure": "vessel", "view": "front", "slab": 6.0}),
    "airways": Preset(
        1500, -600, {"structure": "vessel", "view": "front", "slab": 6.0, "projection": "minimum"}
    ),
}


@dataclass(frozen=True)
class PanelSettings(Settings):
    """The choices that only the Slicer panel stores."""

    preset: str = setting(
        "none", "sets the window, the slab and the view for one anatomy", choices=("none", *PRESETS)
    )
    dicom: bool = setting(False, "also write a DICOM series, in the scan's own study")
