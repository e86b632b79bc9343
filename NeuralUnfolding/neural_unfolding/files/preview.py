"""The picture to judge an unfolding by: the flat image, and beside it curves and distortion."""

import numpy as np
from PIL import Image, ImageDraw
from scipy import ndimage

from neural_anatomy.core.polylines import arc_lengths, unit_vectors
from neural_anatomy.files import drawing
from neural_anatomy.files.drawing import Colour
from neural_unfolding.jobs.unfolding import Unfolding
from neural_unfolding.quality.marks import FAULTS, SURFACE_WIDTH_PERCENT
from neural_unfolding.quality.review import REFITTED
from neural_unfolding.quality.signs import SIGNS
from neural_unfolding.reformat.flat_image import FlatImage
from neural_unfolding.settings import ExportSettings
from neural_unfolding.targets.target import length_unit

PANEL_PIXELS = 900
MOST_PIXELS_DOWN = 2700  # of all sheets together
NARROWEST_PANEL = 420
FOOTER_PIXELS, LINE_PIXELS = 104, 22
GAP_PIXELS = 10
DISTORTION_PERCENT = 25
DISTORTION_COLOURS: tuple[Colour, ...] = ((40, 100, 225), (235, 235, 235), (220, 55, 40))
OVERLAY_OPACITY = 0.55
OUTSIDE: Colour = (34, 48, 72)
CURVE: Colour = (0, 110, 60)
FOLD: Colour = (0, 220, 220)
REPEAT: Colour = (150, 255, 90)
DASH_PIXELS, DOT_PIXELS = 4, 9
FAULT_COLOURS: dict[str, Colour] = {
    "outside": (150, 170, 255),
    "width": (255, 230, 40),
    "off": (255, 140, 0),
    "torn": (255, 40, 200),
    "astray": drawing.WARNING,
    "beside": (255, 170, 150),
}
SIGN_COLOURS: dict[str, Colour] = {
    "continues": (90, 190, 255),
    "parted": (190, 150, 255),
    "rib_cue": (255, 190, 40),
    "lumen_cue": (255, 190, 40),
}
SIGN_PIXELS = 9
NO_MARKS = "No target is torn, off the sheet or wrong in width. The rest is not checked."
NO_SURFACE_MARKS = (
    f"No part is torn, off the sheet or over {SURFACE_WIDTH_PERCENT:g}% wrong in width."
)
WINDOW_UNITS = 15.0  # the automatic window suits what lies this near the targets
WINDOW_OFFSETS = np.indices((7, 7)).reshape(2, -1).T / 3 - 1  # a square grid, from -1 to 1
MARK_PIXELS, MARK_UNITS = 11, 3.0  # an outline keeps this far from its curve, clear of a vessel

LegendRow = list[tuple[str, Colour]]  # phrases on one line, each in its colour


def grey_limits(unfolding: Unfolding, settings: ExportSettings) -> tuple[float, float]:
    """The values shown as black and as white: the chosen window, or one that suits the targets."""
    if settings.window:
        return settings.level - settings.window / 2, settings.level + settings.window / 2
    image = unfolding.image
    # Metal or air far from the targets must not flatten their contrast.
    uv = np.concatenate([trace.uv for trace in unfolding.review.traces])
    reach = WINDOW_UNITS * length_unit(unfolding.fit.targets)
    around = uv[:: len(uv) // 4000 + 1, None] + reach * WINDOW_OFFSETS
    near = image.raster.nearest(around.reshape(-1, 2))
    values = image.values[near][image.inside[near]] if image.inside[near].any() else image.values
    low, high = np.percentile(values, (2, 99.7))
    low, high = max(low - (high - low) / 5, values.min()), high + (high - low) / 10
    # Nor must a stent, or lung, beside targets that are brighter than most of what is near.
    middle = np.percentile(values, 35)
    contrast = np.percentile(image.values[image.raster.nearest(uv)], 90) - middle
    if unfolding.fit.targets[0].is_curve and contrast > (high - low) / 20:
        low = max(low, middle - 1.3 * contrast)
        high = min(high, max(middle + 3 * contrast, np.percentile(values, 98.5)))
    return float(low), float(high if high > low else max(values.max(), low + 1))


def _dot_around(picture: Image.Image, mask: np.ndarray, colour: Colour) -> None:
    """Ring a mask of the flat image with dots, which keep clear of it and hide nothing."""
    grown = ndimage.maximum_filter(np.array(Image.fromarray(mask).resize(picture.size)), 9)
    edge = np.argwhere(grown & ~ndimage.minimum_filter(grown, 3))
    pen = ImageDraw.Draw(picture)
    for y, x in edge[np.unique(edge // DOT_PIXELS, axis=0, return_index=True)[1]].tolist():
        pen.rectangle((x, y, x + 1, y + 1), colour)


def draw_marks(picture: Image.Image, unfolding: Unfolding) -> None:
    """Outline folds, repeats and faulty stretches, on a picture of the whole image at any zoom."""
    review = unfolding.review
    for mask, colour in ((review.folds, FOLD), (review.repeats, REPEAT)):
        if mask.any():
            _dot_around(picture, mask, colour)
    raster, unit = unfolding.image.raster, length_unit(unfolding.fit.targets)
    zoom = picture.width / raster.shape[1] / raster.pixel
    clearance = max(MARK_PIXELS, round(MARK_UNITS * unit * zoom))
    for rank, (fault, colour) in enumerate(FAULT_COLOURS.items()):
        radius = clearance + 3 * rank  # so that two faults in one place both show
        lines = [
            to_picture(picture, unfolding, trace.uv[run])
            for trace in review.traces
            for run in trace.stretches(fault)
        ]
        if not lines:
            continue
        outline = Image.new("1", picture.size)
        pen = ImageDraw.Draw(outline)
        for reach, fill in ((radius, 1), (radius - 1, 0)):
            for line in lines:
                pen.line(line, fill, 2 * reach)
                for x, y in line:
                    pen.ellipse((x - reach, y - reach, x + reach, y + reach), fill)
        picture.paste(colour, mask=outline)
    for sign in review.signs:
        tip, ahead = np.array(to_picture(picture, unfolding, sign.uv + [[0], [1]] * sign.heading))
        draw_sign(picture, sign.kind, tip, ahead - tip)


def draw_sign(picture: Image.Image, kind: str, tip: np.ndarray, heading: np.ndarray) -> None:
    """Draw an open arrowhead of one of SIGNS. Its tip and direction are in (x, y) pixels."""
    back = -SIGN_PIXELS * unit_vectors(heading)
    aside = 0.6 * back[::-1] * (1, -1)
    corners = np.ravel([tip + back + aside, tip, tip + back - aside]).tolist()
    for colour, width in ((drawing.BACKGROUND, 4), (SIGN_COLOURS[kind], 2)):
        ImageDraw.Draw(picture).line(corners, colour, width, "curve")


def to_picture(
    picture: Image.Image, unfolding: Unfolding, uv: np.ndarray
) -> list[tuple[float, float]]:
    """The (x, y) pixels of (n, 2) uv mm, on a picture of the whole flat image at any zoom."""
    raster = unfolding.image.raster
    scaled = (raster.to_pixels(uv) + 0.5) / raster.shape * picture.size[::-1] - 0.5
    return [(x, y) for y, x in scaled.tolist()]


def _draw_targets(picture: Image.Image, unfolding: Unfolding) -> None:
    pen = ImageDraw.Draw(picture)
    for trace in unfolding.review.traces:
        line = to_picture(picture, unfolding, trace.uv)
        if trace.target.is_curve:
            gaps = trace.bridged & (arc_lengths(np.array(line)) // DASH_PIXELS % 2 == 1)
            for (run,) in ndimage.find_objects(ndimage.label(~gaps)[0]):
                pen.line(line[run], CURVE, 2)
        elif not trace.target.is_surface:
            for x, y in line:
                pen.ellipse((x - 2, y - 2, x + 2, y + 2), CURVE)


def _resized(values: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    plane = Image.fromarray(values.astype(np.float32))
    return np.array(plane.resize(size, Image.Resampling.BILINEAR))


def grey_picture(
    image: FlatImage, limits: tuple[float, float], size: tuple[int, int]
) -> Image.Image:
    """The flat image as RGB of `size` (width, height), from black to white between `limits`."""
    shares = (_resized(image.values, size) - limits[0]) / (limits[1] - limits[0])
    picture = Image.fromarray(np.rint(255 * shares.clip(0, 1)).astype(np.uint8)).convert("RGB")
    if not image.inside.all():
        picture.paste(OUTSIDE, mask=Image.fromarray(_resized(image.inside, size) < 0.9))
    return picture


def draw_scale(picture: Image.Image, pixel_mm: float) -> None:
    """A scale bar in the bottom left corner. No one scale is true all over a flat image."""
    length = 10 ** np.floor(np.log10(picture.width * pixel_mm / 3))
    drawing.draw_scale_bar(picture, pixel_mm, length)
    left = 14 + drawing.font(13).getlength(f"{length:g} mm")
    drawing.draw_text(picture, (left, picture.height - 13), "(approximate)", size=13, anchor="ld")


def draw_title(picture: Image.Image, unfolding: Unfolding, at: tuple[int, int]) -> None:
    """Write the name of a surface, which fills its sheet and leaves no room beside it."""
    trace = unfolding.review.traces[0]
    if trace.target.is_surface and not trace.is_astray:
        drawing.draw_text(picture, at, " ".join(trace.target.name.split()))


def marks_legend(unfolding: Unfolding) -> LegendRow:
    """The words that explain the outlines, each in its colour."""
    review = unfolding.review
    entries = [
        (words, FAULT_COLOURS[fault])
        for fault, words in FAULTS.items()
        if any(trace.faults[fault].any() for trace in review.traces)
    ]
    if review.folds.any():
        entries.append(("fold", FOLD))
    if review.repeats.any():
        entries.append(("shown twice", REPEAT))
    if review.refitted:
        entries.append((REFITTED, drawing.WHITE))
    heading = NO_SURFACE_MARKS if unfolding.fit.targets[0].is_surface else NO_MARKS
    heading = "Outlined:" if entries else heading
    if unfolding.fit.vault_view:
        error = review.figures["width_error_percent"]
        heading = f"Lengths are within {error:.0f}% on 95% of the vault shown."
        heading += " Outlined:" if entries else ""
    return [(heading, drawing.WHITE), *entries]


def _draw_footer(picture: Image.Image, unfolding: Unfolding, top: int) -> None:
    left = float(GAP_PIXELS)
    for words, colour in marks_legend(unfolding):
        drawing.draw_text(picture, (left, top + 8), words, size=14, colour=colour)
        left += drawing.font(14).getlength(words) + 14
    figures = unfolding.review.figures
    notes = (
        f"Distance to the sheet: mean {figures['distance_mean_mm']:.2f} mm, "
        f"most {figures['distance_max_mm']:.2f} mm",
        "" if unfolding.image.inside.all() else "Slate blue is outside the scan.",
        *(f"Arrowhead: {SIGNS[kind]}." for kind in unfolding.review.sign_kinds),
        "Lengths are approximate. For research, not for diagnosis.",
    )
    for row, note in enumerate(filter(None, notes), start=1):
        drawing.draw_text(picture, (GAP_PIXELS, top + 8 + LINE_PIXELS * row), note, size=14)


def draw_preview(unfolding: Unfolding, settings: ExportSettings | None = None) -> Image.Image:
    """Draw preview.png: a row for each sheet, all at one scale and in one window."""
    limits = grey_limits(unfolding, settings or ExportSettings())
    longest = max(max(s.image.raster.shape) * s.image.raster.pixel for s in unfolding.sheets)
    pixel_mm = longest / min(PANEL_PIXELS, MOST_PIXELS_DOWN / len(unfolding.sheets))
    rows = [_draw_sheet(sheet, limits, pixel_mm) for sheet in unfolding.sheets]
    size = max(row.width for row in rows), sum(row.height for row in rows)
    preview, top = Image.new("RGB", size, drawing.BACKGROUND), 0
    for number, row in enumerate(rows, start=1):
        if unfolding.further:
            drawing.draw_text(row, (GAP_PIXELS + 4, 4), f"Sheet {number} of {len(rows)}")
        preview.paste(row, (0, top))
        top += row.height
    return preview


def _draw_sheet(unfolding: Unfolding, limits: tuple[float, float], pixel_mm: float) -> Image.Image:
    image = unfolding.image
    rows, columns = image.raster.shape
    zoom = image.raster.pixel / pixel_mm
    width, height = max(round(columns * zoom), 1), max(round(rows * zoom), 1)

    plain = grey_picture(image, limits, (width, height))
    shares = _resized(image.distortion, plain.size) / (2 * DISTORTION_PERCENT) + 0.5
    tint = Image.fromarray(np.rint(255 * shares.clip(0, 1)).astype(np.uint8))
    tint.putpalette(drawing.colourise(np.arange(256), (0, 255), DISTORTION_COLOURS).tobytes())
    overlay = Image.blend(plain, tint.convert("RGB"), OVERLAY_OPACITY)
    _draw_targets(overlay, unfolding)

    column = max(width, NARROWEST_PANEL) + GAP_PIXELS
    footer = FOOTER_PIXELS + LINE_PIXELS * len(unfolding.review.sign_kinds)
    preview = Image.new("RGB", (2 * column + GAP_PIXELS, height + footer), drawing.BACKGROUND)
    for index, panel in enumerate((plain, overlay)):
        draw_marks(panel, unfolding)
        drawing.draw_edge_letters(panel, **unfolding.review.letters, size=18)
        draw_scale(panel, pixel_mm)
        preview.paste(panel, (GAP_PIXELS + index * column + (column - GAP_PIXELS - width) // 2, 0))
    draw_title(preview, unfolding, (GAP_PIXELS + 4, 26))
    _draw_footer(preview, unfolding, height)
    right = 2 * column - 40
    drawing.draw_legend(
        preview,
        (right - 280, height + 54, right, height + 68),
        DISTORTION_COLOURS,
        (f"-{DISTORTION_PERCENT}%", "0", f"+{DISTORTION_PERCENT}%"),
        "Distortion: shrunk to magnified",
    )
    return preview
