"""The choices that exist only in the panel."""

from dataclasses import dataclass

from neural_anatomy.settings import Settings, setting

# These say how the user likes to work. They alone stay as they are for the next patient.
PREFERENCES = ("device", "distortion", "names", "sections")


@dataclass(frozen=True)
class FindSettings(Settings):
    """What Apply looks for in a scan that comes with no segments and no curves."""

    find: str = setting(
        "auto",
        "what is found in a CT when nothing else is chosen; auto tells a chest from a head",
        choices=("auto", "ribs", "skull"),
    )


@dataclass(frozen=True)
class OverlaySettings(Settings):
    """What is drawn over the flat image."""

    distortion: bool = setting(False, "tint the image by how much it is magnified or shrunk")
    marks: bool = setting(True, "draw the outlines, dashes and arrowheads that qualify the picture")
    sections: bool = setting(
        True, "add a view with the sections of the rib or vessel under the pointer"
    )
    other_opacity: float = setting(0.5, "at 1 the other volume is shown alone", limits=(0, 1))
