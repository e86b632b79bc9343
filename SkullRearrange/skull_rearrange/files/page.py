"""report.pdf: for each part, an A4 page to sign and a page of details."""

import textwrap
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageDraw

from neural_anatomy.files.drawing import BACKGROUND, draw_legend, draw_text
from skull_rearrange.bone.head_pose import head_axes
from skull_rearrange.checks.design import Design, Implant
from skull_rearrange.files import paper
from skull_rearrange.files.colour_maps import ColourMap, colour_maps
from skull_rearrange.files.figures import face_on_direction, head_sentence, small_gaps_sentence
from skull_rearrange.files.head_views import upright_for
from skull_rearrange.files.paper import BAD, GREY, INK, PAGE_INCHES, PAPER, WIDTH, Line, Row
from skull_rearrange.files.preview import BORDER, SharedPictures
from skull_rearrange.files.removal import set_aside_sentence
from skull_rearrange.files.shading import ShadedView, mark_directions
from skull_rearrange.files.sign_off import footnote, heading, sign_off_page

MAPS_ACROSS = 7
MAP_TILE = WIDTH // MAPS_ACROSS
LEGEND_HEIGHT = 76
MAP_PIXEL_MM = 0.45  # no finer, or the vertices would show as dots


def write_pages(
    design: Design, pictures: SharedPictures, report: dict[str, Any], path: Path
) -> None:
    """Write two pages for each implant, or a single page if there is none.

    Args:
        design: The design, for its pictures.
        pictures: Those that the preview has too.
        report: Its finished report, from which the text is taken.
        path: The PDF file.
    """
    pages = []
    with ThreadPoolExecutor(1) as beside:
        maps = beside.map(partial(_maps, design), design.implants)
        to_sign = [sign_off_page(design, pictures.head, report, one) for one in design.implants]
    for implant, cuts, entry, first in zip(
        design.implants, pictures.cuts, report["implants"], to_sign, strict=True
    ):
        rows = [
            heading(report, f"Details of implant {implant.number}"),
            paper.text_block([(_summary(entry), 18, INK)]),
            _checks([*entry["checks"], *_other_checks(report, entry)]),
            cuts,
            next(maps),
            paper.text_block(_notes(design, report)),
        ]
        pages += [first, paper.page(rows, footnote())]
    pages = pages or [sign_off_page(design, pictures.head, report, None)]
    size = max(page.size for page in pages)  # the file has one resolution
    first, *others = (page.resize(size, Image.Resampling.BILINEAR) for page in pages)
    dpi, title = first.width / PAGE_INCHES[0], "Cranial implant plan"
    first.save(path, save_all=True, append_images=others, resolution=dpi, quality=92, title=title)


def _summary(entry: dict[str, Any]) -> str:
    sentences = {
        "thickened_percent": "{:.0f}% of the part was thickened inward.",
        "undercut_mm3": "Undercuts of {:.1f} ml were taken off.",
        "holes": "It has {} holes.",
        "largest_uncertainty_mm": "Its outer surface is uncertain by up to {:.1f} mm either way.",
        "asymmetry_mm": "95% of it lies within {:.1f} mm of the other side's mirror image.",
        "in_soft_tissue_percent": "In the CT, {:.0f}% of it lies inside soft tissue.",
        "soft_tissue_depth_mm": "Tissue reaches up to {:.0f} mm outside it, the scalp included.",
    }
    least = {"thickened_percent": 0.5, "undercut_mm3": 50}  # smaller figures would read as none
    return " ".join(
        sentence.format(entry[key] / 1000 if key.endswith("mm3") else entry[key])
        for key, sentence in sentences.items()
        if entry[key] and entry[key] >= least.get(key, 0)
    )


def _other_checks(report: dict[str, Any], entry: dict[str, Any]) -> list[dict[str, Any]]:
    """The checks of the guides, and those that another print failed, each under its file's name."""
    guides = [(one["guide"], one["guide"]["checks"]) for one in report["resections"]]
    others = [(one, [c for c in one["checks"] if not c["passed"]]) for one in entry["extras"]]
    return [
        check | {"title": f"{solid['file']}: {check['title']}"}
        for solid, checks in guides + others
        for check in checks
    ]


def _checks(checks: Sequence[dict[str, Any]]) -> Image.Image:
    def figure(value: float | None, unit: str) -> str:
        return "not measured" if value is None else f"{round(value, 2) + 0:g} {unit}"

    rows: list[Row] = [(("Check", "Measured", "Limit", "Verdict"), GREY)]
    for check in checks:
        limit = "at most " if check["is_maximum"] else "at least "
        cells = (
            check["title"] or check["message"],
            figure(check["value"], check["unit"]),
            limit + figure(check["limit"], check["unit"]),
            "Passed" if check["passed"] else "FAILED",
        )
        rows.append((cells, INK if check["passed"] else BAD))
    return paper.table(rows, (WIDTH - 470, 160, 220, 90), 16)


def _notes(design: Design, report: dict[str, Any]) -> list[Line]:
    settings = (f"{name} {value}" for name, value in report["settings"].items() if value != "")
    listed = ", ".join(settings).replace("_mm", " (mm)").replace("_", " ")
    return [
        (set_aside_sentence(design.repair), 16, INK),
        (small_gaps_sentence(design), 16, INK),
        (head_sentence(design), 16, INK),
        (f"Settings: {listed}.", 15, GREY),
    ]


def _maps(design: Design, implant: Implant) -> Image.Image:
    to_head, mesh = head_axes(design.repair.lps_to_head), implant.part.mesh
    points = mesh.vertices @ to_head.T
    points = (points - (points.min(0) + points.max(0)) / 2).astype(np.float32)
    normals = (mesh.vertex_normals() @ to_head.T).astype(np.float32)
    eye = to_head @ face_on_direction(design, implant)
    up = upright_for(eye)
    side_mm = 2.45 * np.abs(points @ np.array([up, np.cross(up, eye)]).T).max()
    pixels = min(int(side_mm / MAP_PIXEL_MM) + 2, MAP_TILE)

    outside, inside = (ShadedView(points, normals, way, up, side_mm, pixels) for way in (eye, -eye))

    def tile(colours: ColourMap) -> Image.Image:
        towards = -eye if colours.from_inside else eye
        view = (inside if colours.from_inside else outside).picture(colours.rgb(), 0.6)
        view = view.resize((MAP_TILE, MAP_TILE), Image.Resampling.BICUBIC)
        mark_directions(view, np.cross(up, towards), up)
        picture = Image.new("RGB", (MAP_TILE, MAP_TILE + LEGEND_HEIGHT), BACKGROUND)
        picture.paste(view)
        labels = [f"{mm:g}" for mm in np.linspace(*colours.limits, 3).round(2)]
        labels[-1] += " mm"
        box = (20, MAP_TILE + 42, MAP_TILE - 30, MAP_TILE + 52)
        title = colours.title + (" (inner face)" if colours.from_inside else "")
        draw_legend(picture, box, colours.colours, labels, "")
        for row, line in enumerate(textwrap.wrap(title, 26)):
            draw_text(picture, (MAP_TILE / 2, MAP_TILE + 4 + 17 * row), line, size=14, anchor="ma")
        ImageDraw.Draw(picture).rectangle((0, 0, *picture.size), outline=BORDER, width=2)
        return picture

    tiles = [tile(colours) for colours in colour_maps(design, implant).values()]
    rows = -(-len(tiles) // MAPS_ACROSS)
    picture = Image.new("RGB", (WIDTH, rows * (MAP_TILE + LEGEND_HEIGHT)), PAPER)
    for index, one in enumerate(tiles):
        row, column = divmod(index, MAPS_ACROSS)
        picture.paste(one, (column * MAP_TILE, row * one.height))
    return picture
