"""The exports in a result folder: labelled pictures, slabs, markups, mesh and DICOM."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from neural_anatomy.files.volumes import write_volume
from neural_unfolding.files.markups import write_markups
from neural_unfolding.files.picture import describe_view, draw_picture
from neural_unfolding.files.preview import grey_limits
from neural_unfolding.files.profiles import write_profiles
from neural_unfolding.files.targets import write_targets
from neural_unfolding.files.vault_picture import PLACES, VAULT_PICTURE, draw_vault
from neural_unfolding.jobs.reading import (
    Reading,
    as_slab,
    flat_map,
    is_sheet_itself,
    vessel_profiles,
)
from neural_unfolding.jobs.unfolding import Unfolding
from neural_unfolding.quality.registration import register_warning
from neural_unfolding.reading_settings import FilingSettings, ViewSettings
from neural_unfolding.reformat.layers import Layers
from neural_unfolding.reformat.mapping import markup_in_patient, markup_on_sheet
from neural_unfolding.settings import ExportSettings
from neural_unfolding.targets.curves import control_points
from neural_unfolding.targets.markups import Markup

FIGURES = {"length_mm": "{:.1f} mm", "angle_degrees": "{:.1f} degrees"}


@dataclass(frozen=True, eq=False)
class Filing:
    """Which exports `write_result` adds to the labelled picture."""

    settings: FilingSettings = field(default_factory=FilingSettings)
    curves: bool = False  # write the targets as curves to edit
    dicom_source: Sequence[Any] = ()  # the study's pydicom headers; only DICOM gets its identity


def figures_text(figures: dict[str, float], name: str) -> str:
    """A markup's label: its length or angle from `FlatMap.measure`, and then its name."""
    texts = [layout.format(figures[key]) for key, layout in FIGURES.items() if key in figures]
    if not texts and "distance_mm" in figures:
        texts = [f"{figures['distance_mm']:.1f} mm straight"]
    return " ".join([*texts, name])


def with_depth(label: str, depth: float, miss: float) -> str:
    """A markup's label, with its `depth` in front if the layers shown `miss` it by 1 mm or more."""
    return f"({depth:+.0f} mm deep) {label}" if abs(miss) >= 1 else label


def _caption(layers: Layers, view: ViewSettings) -> str:
    return describe_view(view, np.array(layers.indices(view.depth, view.slab)) * layers.step)


def _seams(layers: Layers, view: ViewSettings) -> np.ndarray | None:
    return layers.strips.seams if view.spin else None


def _write_markups(
    sheet: Unfolding, reading: Reading, folder: Path, number: int, suffix: str
) -> tuple[list[tuple[str, Markup]], list[dict[str, Any]]]:
    """Map the markups both ways. Returns what to draw, and what to report."""
    mapping, drawn = flat_map(sheet, reading.view.spin), []
    entries: list[dict[str, Any]] = []
    placed = reading.flat_markups if number == 1 else ()
    in_patient = [markup_in_patient(mapping, markup) for markup in placed]
    for flat, markup in zip(placed, in_patient, strict=True):
        figures = mapping.measure(flat)
        drawn.append((figures_text(figures, flat.name), flat))
        entries.append({"name": flat.name, "lps": markup.points, "flat": flat.points} | figures)
    on_sheet = []
    for markup in reading.markups:
        found, missed = markup_on_sheet(mapping, markup)
        entry = {"name": markup.name, "lps": markup.points, "points_not_shown": missed}
        entries.append(entry | {"flat": found.points if found else []})
        if found:
            on_sheet.append(found)
            depth = max(found.points[:, 2], key=abs)
            drawn.append((with_depth(markup.name, depth, depth), found))
    for name, markups in (("markups-in-patient", in_patient), ("markups-on-sheet", on_sheet)):
        if markups:
            write_markups(markups, folder / f"{name}{suffix}.mrk.json")
    return drawn, entries


def _write_others(sheet: Unfolding, reading: Reading, folder: Path, suffix: str) -> None:
    view = replace(reading.view, hide_bone=False)
    for number, volume in enumerate(reading.others, start=1):
        layers = reading.layers(sheet, volume)
        other, name = as_slab(sheet, layers, view), f"other{number}{suffix}"
        write_volume(sheet.image.raster.volume(other.image.values), folder / f"{name}.nrrd")
        limits = grey_limits(other, ExportSettings())
        picture = draw_picture(
            other,
            limits,
            _caption(layers, view),
            names=view.names,
            seams=_seams(layers, view),
            warning=register_warning(reading.volume, volume, sheet.fit.targets),
        )
        picture.save(folder / f"{name}.png", compress_level=3)


def export_reading(
    unfolding: Unfolding, reading: Reading, exports: Filing, window: ExportSettings, folder: Path
) -> list[dict[str, Any]]:
    """Write every sheet's exports.

    Args:
        unfolding: The sheets.
        reading: The layer or slab to show, and the segments, volumes and markups to show with it.
        exports: Which optional files to write.
        window: The grey window of the pictures and of DICOM.
        folder: An existing folder.

    Returns:
        The report's entry for each markup.
    """
    asked, settings, entries, limits = reading, exports.settings, [], None
    if exports.dicom_source:
        from neural_unfolding.files.dicom_source import check_source  # pydicom is slow to load

        check_source(exports.dicom_source, reading.volume)
    curves = [target for target in unfolding.fit.targets if not target.is_surface]
    if exports.curves and curves:
        write_targets(list(map(control_points, curves)), folder / "curves.mrk.json")
    vault = []
    if profiles := vessel_profiles(unfolding, reading.volume):
        write_profiles(profiles, folder)
    for number, sheet in enumerate(unfolding.sheets, start=1):
        if number > 1 and sheet.fit.targets[0].is_surface:  # it stays as it is beside spun curves
            reading = replace(reading, view=replace(reading.view, spin=0.0))
        else:
            reading = asked
        view = reading.view
        suffix, layers = f"-{number}" if number > 1 else "", reading.layers(sheet)
        raster, caption = sheet.image.raster, _caption(layers, view)
        plain = is_sheet_itself(view)
        displayed = sheet if plain else as_slab(sheet, layers, view)
        limits = limits or grey_limits(displayed, window)
        if not plain:
            depth = layers.indices(view.depth, 0)[0] * layers.step
            write_volume(
                raster.volume(displayed.image.values, depth), folder / f"slab{suffix}.nrrd"
            )
        if view.spin:
            positions = raster.volume(layers.positions(depth, view.spin), depth)
            write_volume(positions, folder / f"slab-positions{suffix}.nrrd")
        overlay = None
        if reading.overlay:
            labels = layers.segments(reading.overlay, view.depth, view.spin)
            overlay = (reading.overlay, labels)
        drawn, found = _write_markups(sheet, reading, folder, number, suffix)
        entries += [{"sheet": number} | entry for entry in found]
        picture = draw_picture(
            displayed,
            limits,
            caption,
            names=view.names,
            overlay=overlay,
            markups=drawn,
            seams=_seams(layers, view),
        )
        picture.save(folder / f"flat{suffix}.png", compress_level=3)
        if sheet.fit.vault_view:
            vault.append(displayed)
            if len(vault) == len(PLACES):
                draw_vault(vault, limits, caption).save(folder / VAULT_PICTURE, compress_level=3)
        _write_others(sheet, reading, folder, suffix)
        if settings.stack:
            write_volume(layers.stack(settings.stack, view.spin), folder / f"stack{suffix}.nrrd")
        if settings.mesh:
            from neural_unfolding.files.models import write_sheet  # VTK is slow to load

            write_sheet(sheet.image, folder / f"sheet{suffix}.vtp")
        if exports.dicom_source:
            from neural_unfolding.files.dicom import write_dicom  # and so is pydicom

            frames = [(caption, displayed)]
            if settings.stack:
                indices = layers.indices(0, 2 * settings.stack)
                reach = (np.array(indices) * layers.step).clip(-50, 50)
                views = [replace(view, depth=float(depth)) for depth in reach]
                frames = [(_caption(layers, v), as_slab(sheet, layers, v)) for v in views]
            path = folder / f"unfolded{suffix}.dcm"
            write_dicom(frames, limits, exports.dicom_source, path, number)
    return entries
