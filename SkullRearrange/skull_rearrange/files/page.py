"""report.pdf: one A4 page for each part, for the surgeon."""

import textwrap
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageDraw

from neural_anatomy.files.drawing import BACKGROUND, Colour, draw_legend, draw_text
from skull_rearrange.bone.head_pose import head_axes
from skull_rearrange.checks.design import Design, Implant
from skull_rearrange.files.colour_maps import ColourMap, colour_maps
from skull_rearrange.files.figures import (
    edits_sentence,
    face_on_direction,
    head_sentence,
    small_gaps_sentence,
)
from skull_rearrange.files.preview import BORDER, TILE, SharedPictures
from skull_rearrange.files.removal import removal_sentence, set_aside_sentence
from skull_rearrange.files.shading import PointCloud, mark_directions, shaded_view

INK: Colour = (20, 20, 24)
GOOD: Colour = (0, 110, 60)
BAD: Colour = (200, 20, 20)
CAUTION: Colour = (150, 90, 0)
MARGIN = 84  # pixels
WIDTH = 3 * TILE
PAGE_INCHES = (8.27, 11.69)
MAPS_ACROSS = 5
MAP_TILE = WIDTH // MAPS_ACROSS
LEGEND_HEIGHT = 62
MAP_PIXEL_MM = 0.45  # no finer, or the vertices would show as dots
LETTERS_ACROSS = 2600  # times the letters' size
FOOTNOTE = (
    "Research software, not a medical device. The checks show that the part fits the scan, not "
    "that its shape is the one that was lost. Only bone is restored. A is the front, P the back, "
    "S the top, I the bottom, and L and R the patient's left and right."
)

Line = tuple[str, int, Colour]  # text, size, colour


def write_pages(
    design: Design, pictures: SharedPictures, report: dict[str, Any], path: Path
) -> None:
    """Write one page for each implant, or a single page if there is none.

    Args:
        design: The design, for its colour maps.
        pictures: Its views and cuts.
        report: Its finished report, from which the text is taken.
        path: The PDF file.
    """
    notes, pages = _notes(design, report), []
    for implant, cuts, entry in zip(
        design.implants, pictures.cuts, report["implants"], strict=True
    ):
        top = _text(_heading(report, entry) + _summary(implant, entry))
        bottom = _text(_checks(entry) + notes)
        pages.append(_page([top, pictures.views, cuts, _maps(design, implant), bottom]))
    pages = pages or [_page([_text(_heading(report, None)), pictures.views, _text(notes)])]
    first, *others = (page.resize(pages[0].size) for page in pages)
    dpi = first.width / PAGE_INCHES[0]
    title = "Cranial implant design"
    first.save(path, save_all=True, append_images=others, resolution=dpi, quality=92, title=title)


def _page(rows: list[Image.Image]) -> Image.Image:
    """The rows, one under another. A page with much to say is printed smaller."""
    proportion = PAGE_INCHES[1] / PAGE_INCHES[0]
    height = max(sum(row.height for row in rows) + 2 * MARGIN, (WIDTH + 2 * MARGIN) * proportion)
    page = Image.new("RGB", (round(height / proportion), round(height)), "white")
    top = MARGIN
    for row in rows:
        page.paste(row, ((page.width - WIDTH) // 2, top))
        top += row.height
    return page


def _text(lines: list[Line]) -> Image.Image:
    wrapped = [
        (piece, size, colour)
        for text, size, colour in lines
        for piece in textwrap.wrap(text, LETTERS_ACROSS // size)
    ]
    tops = 12 + np.cumsum([0, *(round(1.35 * size) for _, size, _ in wrapped)])
    picture = Image.new("RGB", (WIDTH, int(tops[-1]) + 10), "white")
    for (text, size, colour), top in zip(wrapped, tops, strict=False):
        draw_text(picture, (0, int(top)), text, size=size, colour=colour, outlined=False)
    return picture


def _heading(report: dict[str, Any], entry: dict[str, Any] | None) -> list[Line]:
    if entry and not entry["passed"]:
        verdict = "FAILED: do not use this part.", 28, BAD
    elif not report["passed"]:
        verdict = "FAILED: see the reasons below.", 28, BAD
    else:
        verdict = "Every check passed." if entry else "No defect was found.", 28, GOOD
    case: list[Line] = [(f"Case {report['case_id']}", 28, INK)] if report["case_id"] else []
    return [("Cranial implant design", 34, INK), *case, verdict]


def _summary(implant: Implant, entry: dict[str, Any]) -> list[Line]:
    side = "in the midline" if entry["side"] == "midline" else f"on the patient's {entry['side']}"
    size = " x ".join(f"{mm:.0f}" for mm in entry["dimensions_mm"])
    sentences = {
        "part_volume_mm3": f"The part measures {size} mm, and holds {{:.1f}} ml.",
        "median_thickness_mm": "It is typically {:.1f} mm thick.",
        "thickened_percent": "{:.0f}% of it was thickened inward.",
        "undercut_mm3": "Undercuts of {:.1f} ml were taken off.",
        "holes": "It has {} holes.",
        "largest_uncertainty_mm": "Its outer surface is uncertain by up to {:.1f} mm either way.",
        "asymmetry_mm": "95% of it lies within {:.1f} mm of the other side's mirror image.",
        "in_soft_tissue_percent": "In the CT, {:.0f}% of it lies inside soft tissue.",
        "soft_tissue_depth_mm": "Tissue reaches up to {:.0f} mm outside it, the scalp included.",
    }
    said = [
        sentence.format(entry[key] / 1000 if key.endswith("mm3") else entry[key])
        for key, sentence in sentences.items()
        if entry[key] and (key != "thickened_percent" or entry[key] >= 0.5)
    ]
    area = f"{entry['defect_area_mm2'] / 100:.1f} sq cm"
    return [
        (f"Implant {implant.number}: a defect of {area} {side}", 24, INK),
        (" ".join(said), 19, INK),
    ]


def _checks(entry: dict[str, Any]) -> list[Line]:
    styles = {True: ("Passed", INK), False: ("FAILED", BAD)}
    styled = ((check["message"], *styles[check["passed"]]) for check in entry["checks"])
    return [(f"{verdict}:  {message}", 18, colour) for message, verdict, colour in styled]


def _notes(design: Design, report: dict[str, Any]) -> list[Line]:
    settings = ", ".join(f"{name} {value}" for name, value in report["settings"].items())
    # A part's own checks are listed on its own page.
    failures = [text for text in report["failures"] if not text.startswith("Implant")]
    if len(report["implants"]) > 1:
        failures = list(report["failures"])
    return [
        *((f"FAILED:  {text}", 18, BAD) for text in failures),
        *((f"Warning:  {text}", 18, CAUTION) for text in report["warnings"]),
        (removal_sentence(design), 18, CAUTION),
        (set_aside_sentence(design.repair), 18, INK),
        (edits_sentence(design), 18, CAUTION),
        (small_gaps_sentence(design), 18, INK),
        (head_sentence(design), 16, INK),
        (f"Settings: {settings.replace('_mm', ' (mm)').replace('_', ' ')}.", 16, INK),
        (FOOTNOTE, 16, INK),
    ]


def _maps(design: Design, implant: Implant) -> Image.Image:
    to_head, mesh = head_axes(design.repair.lps_to_head), implant.part.mesh
    points = mesh.vertices @ to_head.T
    points = (points - (points.min(0) + points.max(0)) / 2).astype(np.float32)
    normals = (mesh.vertex_normals() @ to_head.T).astype(np.float32)
    eye = to_head @ face_on_direction(design, implant)
    up = np.array([0.0, -1, 0] if abs(eye[2]) > 0.8 else [0.0, 0, 1])
    up = (up - eye * (up @ eye)) / np.sqrt(1 - (up @ eye) ** 2)
    side_mm = 2.45 * np.abs(points @ np.array([up, np.cross(up, eye)]).T).max()
    pixels = min(int(side_mm / MAP_PIXEL_MM) + 2, MAP_TILE)

    def tile(colours: ColourMap) -> Image.Image:
        towards = -eye if colours.from_inside else eye
        view = shaded_view(
            PointCloud(points, normals, colours.rgb()), towards, up, side_mm, pixels, 0.6
        )
        view = view.resize((MAP_TILE, MAP_TILE), Image.Resampling.BICUBIC)
        mark_directions(view, np.cross(up, towards), up)
        picture = Image.new("RGB", (MAP_TILE, MAP_TILE + LEGEND_HEIGHT), BACKGROUND)
        picture.paste(view)
        labels = [f"{mm:g}" for mm in np.linspace(*colours.limits, 3).round(2)]
        labels[-1] += " mm"
        box = (30, MAP_TILE + 26, MAP_TILE - 36, MAP_TILE + 36)
        title = colours.title + (" (inner face)" if colours.from_inside else "")
        draw_legend(picture, box, colours.colours, labels, title)
        ImageDraw.Draw(picture).rectangle((0, 0, *picture.size), outline=BORDER, width=2)
        return picture

    tiles = [tile(colours) for colours in colour_maps(design, implant).values()]
    rows = -(-len(tiles) // MAPS_ACROSS)
    picture = Image.new("RGB", (WIDTH, rows * (MAP_TILE + LEGEND_HEIGHT)), BACKGROUND)
    for index, one in enumerate(tiles):
        row, column = divmod(index, MAPS_ACROSS)
        picture.paste(one, (column * MAP_TILE, row * one.height))
    return picture
