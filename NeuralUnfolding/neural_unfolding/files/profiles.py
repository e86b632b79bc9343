"""Each vessel's profile as a plot, and all of them as tables."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw
from scipy import ndimage

from neural_anatomy.files import drawing
from neural_anatomy.files.drawing import Colour
from neural_anatomy.files.tables import write_table
from neural_unfolding.quality.profiles import Profile

SUMMARY_COLUMNS = (
    *("name", "length_mm", "usual_diameter_mm", "narrowest_at_mm", "least_diameter_mm"),
    *("reference_diameter_mm", "diameter_stenosis_percent", "area_stenosis_percent"),
)
PLOT_SIZE = (560, 220)
PLOT_COLUMNS, MOST_PLOTS = 2, 24
LEFT, TOP, RIGHT, BOTTOM = 40, 44, 44, 34  # the pixels around a plot's frame
TEXT, LONGEST_NAME = 12, 40
LEAST: Colour = (255, 200, 80)
GREATEST: Colour = (110, 190, 255)
AREA: Colour = (150, 220, 150)
NARROWEST: Colour = (230, 160, 255)
GRID: Colour = (52, 56, 64)
CLOSING = "Measured automatically: check it on the cross-sections. For research, not for diagnosis."


def _cell(value: float) -> float | str:
    return round(float(value), 2) if np.isfinite(value) else ""


def summary_rows(profiles: Sequence[Profile]) -> list[list[str | float]]:
    """A row of SUMMARY_COLUMNS for each profile. What could not be measured is empty."""
    rows = []
    for profile in profiles:
        figures = [np.nan] * 5
        if at := profile.narrowest:
            figures = [at.along, at.least, at.reference, round(at.percent), round(at.area_percent)]
        sizes = profile.along[-1], np.nanmedian(profile.least), *figures
        rows.append([profile.name, *map(_cell, sizes)])
    return rows


def _round_step(span: float, most: int) -> float:
    """The least round number that covers `span` in `most` steps."""
    steps = 10 ** np.floor(np.log10(span / most)) * np.array([1, 1.5, 2, 3, 5, 10])
    return float(steps[steps * most >= span][0])


def _verdict(profile: Profile) -> str:
    if not (at := profile.narrowest):
        return "Too short to find a narrowing"
    if not at.least:
        return f"No lumen on the curve at {at.along:.0f} mm"
    sizes = f"{at.least:.1f} of {at.reference:.1f} mm"
    return f"Narrowest at {at.along:.0f} mm: {at.percent:.0f}% ({sizes})"


def draw_profile(
    profile: Profile, size: tuple[int, int] = PLOT_SIZE, at: float | None = None
) -> Image.Image:
    """Plot both diameters and the area along a vessel, and mark the narrowest place.

    Args:
        profile: From `vessel_profiles`.
        size: The picture's width and height in pixels.
        at: The mm along the vessel at which to draw a cursor, if any.
    """
    picture = Image.new("RGB", size, drawing.BACKGROUND)
    pen, right, bottom = ImageDraw.Draw(picture), size[0] - RIGHT, size[1] - BOTTOM
    length = profile.along[-1]

    def write(x: float, y: float, text: str, anchor: str, colour: Colour = drawing.WHITE) -> None:
        drawing.draw_text(picture, (x, y), text, size=TEXT, colour=colour, anchor=anchor)

    def upright(along: float, colour: Colour) -> float:
        x = LEFT + (right - LEFT) * along / length
        pen.line((x, TOP, x, bottom), colour)
        return x

    mm, mm2 = (_round_step(np.nanmax(each), 5) for each in (profile.greatest, profile.area))
    for tick, y in enumerate(np.linspace(bottom, TOP, 6)):
        pen.line((LEFT, y, right, y), GRID)
        write(LEFT - 4, y, f"{tick * mm:g}", "rm")
        write(right + 4, y, f"{tick * mm2:g}", "lm", AREA)
    for along in np.arange(0, length, _round_step(length, size[0] // 60)):
        write(upright(along, GRID), bottom + 3, f"{along:g}", "ma")
    if narrowest := profile.narrowest:
        upright(narrowest.along, NARROWEST)
    if at is not None:
        upright(at, drawing.WHITE)
    xs, x = np.linspace(LEFT, right, len(profile.along)), float(LEFT)
    for values, step, words, colour in (
        (profile.least, mm, "least, mm", LEAST),
        (profile.greatest, mm, "greatest, mm", GREATEST),
        (profile.area, mm2, "area, sq. mm", AREA),
    ):
        line = np.c_[xs, bottom - (bottom - TOP) * values / (5 * step)]
        for (run,) in ndimage.find_objects(ndimage.label(np.isfinite(values))[0]):
            pen.line(line[run].ravel().tolist(), colour, 1 if colour == AREA else 2)
        write(x, size[1] - 2, words, "ld", colour)
        x += drawing.font(TEXT).getlength(words) + 12
    write(right, size[1] - 2, "mm along", "rd")
    write(LEFT, 3, " ".join(profile.name.split())[:LONGEST_NAME], "la")
    write(LEFT, 19, _verdict(profile), "la", NARROWEST)
    return picture


def draw_profiles(profiles: Sequence[Profile]) -> Image.Image:
    """The plots on one page, in their order. Of very many, those of the longest vessels."""
    longest = sorted(profiles, key=lambda profile: -profile.along[-1])[:MOST_PLOTS]
    (width, height), rows = PLOT_SIZE, -(-len(longest) // PLOT_COLUMNS)
    size = width * min(len(longest), PLOT_COLUMNS), height * rows + 44
    page = Image.new("RGB", size, drawing.BACKGROUND)
    for index, profile in enumerate(each for each in profiles if each in longest):
        row, column = divmod(index, PLOT_COLUMNS)
        page.paste(draw_profile(profile), (column * width, row * height))
    lines = [CLOSING]
    if left_out := len(profiles) - len(longest):
        lines.append(f"Shorter vessels that are only in the tables: {left_out}")
    for row, line in enumerate(lines):
        drawing.draw_text(page, (10, height * rows + 8 + 16 * row), line, size=TEXT)
    return page


def write_profiles(profiles: Sequence[Profile], folder: Path) -> None:
    """Write profiles.png, profiles.csv and narrowest.csv into an existing folder."""
    draw_profiles(profiles).save(folder / "profiles.png", compress_level=3)
    write_table(folder / "narrowest.csv", SUMMARY_COLUMNS, summary_rows(profiles))
    sizes = "least_diameter_mm", "greatest_diameter_mm", "area_mm2"
    rows = [
        [each.name, *map(_cell, row)]
        for each in profiles
        for row in np.c_[each.along, each.least, each.greatest, each.area, each.points]
    ]
    write_table(folder / "profiles.csv", ("name", "along_mm", *sizes, "l", "p", "s"), rows)
