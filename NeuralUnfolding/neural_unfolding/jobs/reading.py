"""Reading an unfolding: presets, views, slabs, other volumes and markups."""

from collections.abc import Sequence
from dataclasses import dataclass, field, fields, replace
from typing import Any

import numpy as np

from neural_anatomy.core.hounsfield import is_ct
from neural_anatomy.core.lookup import is_inside
from neural_anatomy.core.segmentation import Segmentation
from neural_anatomy.core.volume import Volume
from neural_anatomy.errors import InputError
from neural_unfolding.jobs.unfolding import Unfolding, read_out_sheets
from neural_unfolding.quality.marks import showing_folds
from neural_unfolding.quality.profiles import Profile, measure_lumen
from neural_unfolding.reading_settings import PRESETS, CenterlineSettings, ViewSettings
from neural_unfolding.reformat.layers import Layers
from neural_unfolding.reformat.mapping import FlatMap
from neural_unfolding.reformat.spin import Strips
from neural_unfolding.reformat.structures import find_tubes
from neural_unfolding.reformat.views import turn_to
from neural_unfolding.settings import ExportSettings
from neural_unfolding.targets.markups import Markup


@dataclass(frozen=True, eq=False)
class Reading:
    """How an unfolding of `volume` is displayed, and what is shown with it."""

    volume: Volume
    view: ViewSettings = field(default_factory=ViewSettings)
    overlay: Segmentation | None = None
    others: Sequence[Volume] = ()  # registered to `volume`, on any grid
    bone: Volume | None = None  # what `hide_bone` leaves out; on CT, None finds it
    markups: Sequence[Markup] = ()  # in the patient
    flat_markups: Sequence[Markup] = ()  # in the first sheet's flat coordinates
    notes: Sequence[str] = ()  # for the report

    def layers(self, sheet: Unfolding, other: Volume | None = None) -> Layers:
        """The layers parallel to one sheet, of the scan or of an `other` volume in register."""
        if other and not any(is_inside(other, nodes).any() for nodes in sheet.fit.nodes):
            raise InputError("Another volume lies beside every target: register it to the scan.")
        interpolation = sheet.settings.interpolation
        return Layers(sheet.fit, sheet.image, other or self.volume, interpolation, self.bone)


def preset_settings(
    name: str, volume: Volume
) -> tuple[CenterlineSettings, ViewSettings, ExportSettings]:
    """The settings of a preset in PRESETS. A scan that is not a CT keeps its automatic window."""
    if name not in PRESETS:
        raise InputError(f"preset must be one of {', '.join(PRESETS)}, not {name!r}.")
    preset = PRESETS[name]

    def own(kind: type) -> dict[str, Any]:
        return {f.name: preset.settings[f.name] for f in fields(kind) if f.name in preset.settings}

    return (
        CenterlineSettings(**own(CenterlineSettings)),
        ViewSettings(**own(ViewSettings)),
        ExportSettings(window=preset.window, level=preset.level)
        if is_ct(volume)
        else ExportSettings(),
    )


def turned(unfolding: Unfolding, volume: Volume, view: str) -> Unfolding:
    """Turn every sheet to a view, and read the scan out again if one has moved.

    Args:
        unfolding: The result to turn.
        volume: The scan that it was read out of.
        view: "auto", "front", "feet", "left" or "fingers-up".
    """
    fits = [turn_to(sheet.fit, view) for sheet in unfolding.sheets]
    if fits == [sheet.fit for sheet in unfolding.sheets]:
        return unfolding if view == "auto" else replace(unfolding, view=view)
    again = read_out_sheets(fits, volume, unfolding.settings)
    return replace(again, seconds=unfolding.seconds, view=view)


def is_sheet_itself(view: ViewSettings) -> bool:
    """Whether a view shows the flat image as it was read out, so that no layer is needed."""
    return not (view.depth or view.slab or view.hide_bone or view.spin)


def as_slab(sheet: Unfolding, layers: Layers, view: ViewSettings) -> Unfolding:
    """One sheet, with the view's layer or slab as its image and that slab's folds marked."""
    slab = layers.slab(view)
    on_targets = sheet.image.raster.nearest(np.concatenate(sheet.fit.uv))
    folds = showing_folds(slab.folds, slab.values, layers.layer(0), on_targets)
    # A spin moves the places where vessels leave the image.
    signs = tuple(s for s in sheet.review.signs if not (view.spin and s.kind == "continues"))
    return replace(
        sheet,
        image=replace(sheet.image, values=slab.values, inside=slab.inside),
        review=replace(sheet.review, folds=sheet.review.folds | folds, signs=signs),
        further=(),
    )


def vessel_profiles(unfolding: Unfolding, volume: Volume) -> list[Profile]:
    """The diameters and area along each curve that runs in a lumen of the scan, in their order."""
    profiles = (measure_lumen(volume, tube) for tube in find_tubes(unfolding.fit, volume))
    return [profile for profile in profiles if profile]


def flat_map(sheet: Unfolding, spin: float = 0.0) -> FlatMap:
    """The mapping between one sheet's flat mm (right, down, depth) and the patient's LPS mm.

    Args:
        sheet: One sheet of a result.
        spin: The degrees by which the image is spun, as in `ViewSettings.spin`.
    """
    raster = sheet.image.raster
    return FlatMap(sheet.fit.sheet, raster).spun(Strips(sheet.fit, raster), spin)
