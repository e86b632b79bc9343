"""preview.png: the skull with its parts from three sides, and a cut through each part's rim."""

import textwrap
from dataclasses import dataclass

import numpy as np
from PIL import Image, ImageDraw

from neural_anatomy.files.drawing import (
    BACKGROUND,
    WARNING,
    WHITE,
    Colour,
    draw_scale_bar,
    draw_text,
)
from skull_rearrange.bone.head_pose import head_axes
from skull_rearrange.checks.design import Design, Implant
from skull_rearrange.completion.edits import open_gaps
from skull_rearrange.files.figures import apex, centre_of, edits_sentence, small_gaps_sentence
from skull_rearrange.files.head_views import BACK, LEFT, TILE, UP, HeadViews
from skull_rearrange.files.removal import (
    SET_ASIDE_COLOUR,
    TO_REMOVE_COLOUR,
    removal_sentence,
    set_aside_sentence,
)
from skull_rearrange.files.sections import UNDERCUT_COLOUR, Sections
from skull_rearrange.files.shading import mark_directions
from skull_rearrange.files.surfaces import part_colour
from skull_rearrange.implant.insertion import frame_around

NOTE: Colour = (250, 200, 90)
BORDER: Colour = (70, 74, 82)
CUT_HEIGHT = 280
LINE_HEIGHT = 22
RIM_PIXEL_MM = 0.1
ARROW_MM = 25.0


@dataclass(frozen=True, eq=False)
class SharedPictures:
    """What the preview and the report share."""

    head: HeadViews
    cuts: tuple[Image.Image, ...]  # a row of three tiles for each implant

    @classmethod
    def of(cls, design: Design) -> "SharedPictures":
        """Mesh the head, and draw the cut through each implant."""
        to_head = head_axes(design.repair.lps_to_head)
        cuts = (_joined(_cuts(design, implant, to_head), 1) for implant in design.implants)
        return cls(HeadViews.of(design), tuple(cuts))


def draw_preview(design: Design, pictures: SharedPictures, case_id: str = "") -> Image.Image:
    """The verdicts and warnings as a caption, above the views and the cuts."""
    return _joined([_caption(design, case_id), *_views(design, pictures.head), *pictures.cuts], 0)


def _joined(pictures: list[Image.Image], axis: int) -> Image.Image:
    return Image.fromarray(np.concatenate([np.asarray(picture) for picture in pictures], axis))


def _caption(design: Design, case_id: str) -> Image.Image:
    notes = [(case_id, WHITE), ("Research software, not a medical device.", WHITE)]
    if not design.repair.defects:
        notes.append(("No defect was found.", WHITE))
    for implant in design.implants:
        area, volume = implant.defect.area_mm2 / 100, implant.part.mesh.volume_mm3() / 1000
        text = f"Implant {implant.number}: {implant.defect.side}, {area:.1f} sq cm, {volume:.1f} ml"
        text += ", checks passed." if design.passes(implant) else ", FAILED."
        notes.append((text, part_colour(design, implant)))
    notes += [
        (removal_sentence(design), TO_REMOVE_COLOUR),
        (set_aside_sentence(design.repair), SET_ASIDE_COLOUR),
        (edits_sentence(design), WHITE),
        (small_gaps_sentence(design), WHITE),
    ]
    notes += [(failure, WARNING) for failure in design.failures]
    notes += [(warning, NOTE) for warning in design.warnings]
    lines = [(line, colour) for text, colour in notes for line in textwrap.wrap(text, 150)]
    picture = Image.new("RGB", (3 * TILE, LINE_HEIGHT * len(lines) + 16), BACKGROUND)
    for row, (line, colour) in enumerate(lines):
        draw_text(picture, (10, 8 + row * LINE_HEIGHT), line, colour=colour)
    return picture


def _views(design: Design, head: HeadViews) -> list[Image.Image]:
    """The skull with its parts. If anything was set aside or must come out, also as scanned."""
    rows = [_three_views(design, head, has_parts=True)]
    if head.marked:
        rows.append(_three_views(design, head, has_parts=False))
    return [_joined(row, 1) for row in rows]


def _three_views(design: Design, head: HeadViews, has_parts: bool) -> list[Image.Image]:
    largest = head.to_head @ design.implants[0].part.outward if design.implants else LEFT - BACK
    views = [
        ("From the left", LEFT, UP) if largest[0] >= 0 else ("From the right", -LEFT, UP),
        ("From behind", BACK, UP) if largest[1] > 0 else ("From the front", -BACK, UP),
        ("From above", UP, -BACK),
    ]
    pictures = []
    for title, eye, up in views:
        picture = head.picture(head.parts if has_parts else head.marked, eye, up)
        for number, gap in open_gaps(design.repair).items():
            x, y, nearness = head.pixel_of(centre_of(gap), eye, up)
            if nearness > 0:
                draw_text(picture, (x + 10, y - 10), str(number), colour=NOTE, anchor="mm")
        for part in (implant.part for implant in design.implants if has_parts):
            if head.to_head @ part.outward @ eye > 0:
                ends = apex(part) + np.outer((ARROW_MM, 0), part.outward)
                _arrow(picture, *(head.pixel_of(end, eye, up)[:2] for end in ends))
        title += "" if has_parts else ", as scanned"
        _annotate(picture, title, np.cross(up, eye), up, head.side_mm / TILE, 50)
        pictures.append(picture)
    return pictures


def _cuts(design: Design, implant: Implant, to_head: np.ndarray) -> list[Image.Image]:
    """The whole cut between close-ups of its two ends. The part comes out towards the top.

    A part that failed is cut through its first failure, which the first close-up then shows.
    """
    mesh, outward = implant.part.mesh, implant.part.outward
    middle = mesh.vertices.mean(0, dtype=float)
    axes = frame_around(outward, mesh.vertices)[[0, 2, 1]]
    places = [np.array(c.place) for c in implant.checks if not c.passed and c.place is not None]
    if places:
        normal = np.cross(middle - places[0] + 1e-3 * axes[0], outward)
        normal /= np.linalg.norm(normal)
        axes, middle = np.array([np.cross(outward, normal), outward, normal]), places[0]
    outline = np.vstack([mesh.section(middle, axes[2]).reshape(-1, 3), *places[:1]]) @ axes.T
    low, high = outline.min(0), outline.max(0)
    ends = [outline[np.abs(outline[:, 0] - x) < 2].mean(0) for x in (low[0], high[0])]
    whole_pixel_mm = ((high - low + 40)[:2] / (TILE, CUT_HEIGHT - 30)).max()
    sections = Sections(design, implant.part, part_colour(design, implant))
    first = ("Where it fails", axes @ middle) if places else ("Rim", ends[0])
    pictures = []
    for title, centre, pixel_mm, bar_mm in (
        (*first, RIM_PIXEL_MM, 5),
        (f"Cut through implant {implant.number}", (low + high) / 2, whole_pixel_mm, 20),
        ("Rim", ends[1], RIM_PIXEL_MM, 5),
    ):
        picture = sections.picture(centre @ axes, axes, pixel_mm, (TILE, CUT_HEIGHT))
        if places:
            x, y = (axes @ middle - centre)[:2] * (1, -1) / pixel_mm + (TILE / 2, CUT_HEIGHT / 2)
            ImageDraw.Draw(picture).ellipse((x - 18, y - 18, x + 18, y + 18), None, NOTE, 2)
        _annotate(picture, title, to_head @ axes[0], to_head @ axes[1], pixel_mm, bar_mm)
        pictures.append(picture)
    _arrow(pictures[1], np.array([TILE - 30, 12]), np.array([TILE - 30, 52]))
    draw_text(pictures[1], (TILE - 40, 14), "Way in", size=13, anchor="ra")
    note = (TILE - 10, CUT_HEIGHT - 8), "Undercuts taken off"
    draw_text(pictures[1], *note, size=13, colour=UNDERCUT_COLOUR, anchor="rd")
    return pictures


def _arrow(picture: Image.Image, tail: np.ndarray, tip: np.ndarray) -> None:
    back = 10 * (tail - tip) / max(np.linalg.norm(tail - tip), 1e-6)
    across = np.array([-back[1], back[0]]) / 2
    draw = ImageDraw.Draw(picture)
    draw.line([*tail, *(tip + back / 2)], WHITE, 3)
    draw.polygon([*tip, *(tip + back + across), *(tip + back - across)], WHITE, BACKGROUND)


def _annotate(
    picture: Image.Image,
    title: str,
    right: np.ndarray,
    up: np.ndarray,
    pixel_mm: float,
    bar_mm: float,
) -> None:
    ImageDraw.Draw(picture).rectangle((0, 0, *picture.size), outline=BORDER, width=2)
    draw_text(picture, (10, 6), title, size=15)
    mark_directions(picture, right, up)
    draw_scale_bar(picture, pixel_mm, bar_mm)
