"""The labelled picture: the flat image with names, segments, marks and a legend."""

from collections.abc import Sequence

import numpy as np
from PIL import Image, ImageDraw, ImageOps
from scipy import ndimage

from neural_anatomy.core.polylines import arc_lengths, resample
from neural_anatomy.core.segmentation import Segmentation
from neural_anatomy.files import drawing
from neural_anatomy.files.drawing import Colour
from neural_unfolding.files.preview import (
    DASH_PIXELS,
    SIGN_COLOURS,
    LegendRow,
    draw_marks,
    draw_scale,
    draw_title,
    grey_picture,
    marks_legend,
    to_picture,
)
from neural_unfolding.fit.sheet import TABLE_DEPTH_MM
from neural_unfolding.jobs.unfolding import Unfolding
from neural_unfolding.quality.signs import SIGNS
from neural_unfolding.reading_settings import ViewSettings
from neural_unfolding.reformat.name_placement import Box, place_all_names, rib_sides
from neural_unfolding.targets.markups import Markup

LEAST_PIXELS = 1100
NARROWEST = 560
BORDER = 30
TEXT, LINE = 13, 20
LONGEST_NAME = 40
NAME: Colour = (255, 225, 150)
BRIDGE: Colour = (70, 255, 140)
MARKUP: Colour = (255, 120, 120)
OUTSIDE_WORDS: Colour = (102, 144, 216)
SEAM: Colour = (90, 110, 150)
SEGMENT_OPACITY = 0.2


def _one_line(name: str) -> str:
    name = " ".join(name.split())
    return name if len(name) <= LONGEST_NAME else name[: LONGEST_NAME - 3] + "..."


def draw_names(
    picture: Image.Image, named: Sequence[tuple[str, np.ndarray]], avoid: Sequence[Box] = ()
) -> int:
    """Write each name beside its line of (x, y) pixels. Returns how many found no room."""
    names, lines = [_one_line(name) for name, _ in named], [line for _, line in named]
    sizes = [(drawing.font(TEXT).getlength(name) + 2, TEXT + 2.0) for name in names]
    labels = place_all_names(names, lines, sizes, picture.size, avoid)
    pen = ImageDraw.Draw(picture)
    for label in filter(None, labels):
        # The leader is dotted and stops short of the curve, or it could pass for a fracture.
        leader = resample(np.array([label.anchor, label.nearest]), 3)
        pen.point(leader[min(3, len(leader) // 2) :].ravel().tolist(), NAME)
    for name, place in zip(names, labels, strict=True):
        if place:
            drawing.draw_text(picture, tuple(place.corner), name, size=TEXT, colour=NAME)
    return labels.count(None)


def bridge_uv(sheet: Unfolding) -> list[np.ndarray]:
    """The (n, 2) uv mm of each stretch where a curve spans a gap."""
    return [
        trace.uv[max(run.start - 1, 0) : run.stop + 1]
        for trace in sheet.review.traces
        if trace.target.is_curve
        for (run,) in ndimage.find_objects(ndimage.label(trace.bridged)[0])
    ]


def draw_dashes(picture: Image.Image, line: np.ndarray) -> None:
    """Draw a bridge's dashes along (n, 2) pixels (x, y)."""
    pen, arc = ImageDraw.Draw(picture), arc_lengths(line)
    for start in np.arange(0, arc[-1], 1.5 * DASH_PIXELS):
        dash = [np.interp([start, start + DASH_PIXELS / 2], arc, c) for c in line.T]
        pen.line(np.transpose(dash).ravel().tolist(), BRIDGE)


def draw_bridges(picture: Image.Image, sheet: Unfolding) -> None:
    """Dash each bridge, on a picture of the whole flat image at any zoom."""
    for uv in bridge_uv(sheet):
        draw_dashes(picture, np.array(to_picture(picture, sheet, uv)))


def notes_legend(sheet: Unfolding, outside: str = "Slate blue") -> LegendRow:
    """The legend of bridges, signs and pixels beyond the scan. `outside` says how those look."""
    entries: LegendRow = [("Dashed: a bridged gap", BRIDGE)] if bridge_uv(sheet) else []
    if sheet.fit.sheet.thickness is not None:
        tables = (
            f"The outer table is at -{TABLE_DEPTH_MM:g} mm, the inner at +{TABLE_DEPTH_MM:g} mm"
        )
        entries.append((tables, drawing.WHITE))
    for kind in sheet.review.sign_kinds:
        entries.append((f"Arrowhead: {SIGNS[kind]}", SIGN_COLOURS[kind]))
    if not sheet.image.inside.all():
        entries.append((f"{outside}: outside the scan", OUTSIDE_WORDS))
    return entries


def draw_segments(
    picture: Image.Image, segmentation: Segmentation, labels: Sequence[np.ndarray]
) -> LegendRow:
    """Tint and outline the segments, given `Layers.segments`. Returns those that show."""
    pixels, entries = np.array(picture), []
    rows, columns = (
        ((np.arange(size) + 0.5) * count / size).astype(int)
        for size, count in zip(pixels.shape, labels[0].shape, strict=False)
    )
    for index, layer in enumerate(labels):
        present = np.unique(layer)
        segments = [s for s in segmentation.segments if s.layer == index and s.value in present]
        if not segments:
            continue
        segments.sort(key=lambda segment: segment.value)
        layer = layer[np.ix_(rows, columns)]
        values = np.array([segment.value for segment in segments])
        chosen = np.isin(layer, values)
        colours = np.array([s.colour for s in segments])[np.searchsorted(values, layer[chosen])]
        edges = ndimage.minimum_filter(layer, 3) != ndimage.maximum_filter(layer, 3)
        opacity = np.where(edges[chosen], 0.9, SEGMENT_OPACITY)[:, None]
        pixels[chosen] = pixels[chosen] * (1 - opacity) + colours * opacity
        entries += [(_one_line(segment.name), segment.colour) for segment in segments]
    picture.paste(Image.fromarray(pixels))
    return entries


def describe_view(view: ViewSettings, depths: np.ndarray) -> str:
    """The caption of a layer or slab. `depths` are those of its layers in mm, nearest first."""
    if len(depths) > 1:
        words = f"{view.projection.capitalize()} of {depths[0]:+.1f} to {depths[-1]:+.1f} mm"
    else:
        words = f"Layer at {depths[0]:+.1f} mm" if depths[0] else "On the sheet"
    if view.spin:
        words += f", spun {view.spin:g} degrees"
    return f"{words}, bone left out" if view.hide_bone else words


def with_frame(
    picture: Image.Image, sheet: Unfolding, legend: Sequence[LegendRow], gutter: int = 0
) -> tuple[Image.Image, tuple[int, int]]:
    """Add the edge letters around a picture of `sheet`, and the scale bar and legend below it.

    `gutter` is how many pixels at each side of the picture lie beyond the flat image.

    Returns:
        The page, and the (x, y) pixel of the picture's top left corner on it.
    """
    width = max(picture.width + 2 * BORDER, NARROWEST)
    words, y = [], picture.height + 2 * BORDER + LINE + 10
    for entries in filter(None, legend):
        x = 10.0
        for text, colour in entries:
            length = drawing.font(TEXT).getlength(text)
            if x + length > width - 10 and x > 10:
                x, y = 10.0, y + LINE
            words.append(((x, y), text, colour))
            x += length + 14
        y += LINE
    upper = ImageOps.expand(picture, BORDER, drawing.BACKGROUND)
    drawing.draw_edge_letters(upper, **sheet.review.letters, size=16)
    page = Image.new("RGB", (width, y + 6), drawing.BACKGROUND)
    strip = Image.new("RGB", (width, LINE + 10), drawing.BACKGROUND)
    raster = sheet.image.raster
    draw_scale(strip, raster.pixel * raster.shape[1] / (picture.width - 2 * gutter))
    left = (width - upper.width) // 2
    page.paste(upper, (left, 0))
    page.paste(strip, (0, upper.height))
    for position, text, colour in words:
        drawing.draw_text(page, position, text, size=TEXT, colour=colour)
    return page, (left + BORDER, BORDER)


def draw_picture(
    sheet: Unfolding,
    limits: tuple[float, float],
    caption: str = "On the sheet",
    *,
    names: bool = True,
    overlay: tuple[Segmentation, Sequence[np.ndarray]] | None = None,
    markups: Sequence[tuple[str, Markup]] = (),
    seams: np.ndarray | None = None,
    warning: str | None = None,
) -> Image.Image:
    """Draw flat.png.

    Args:
        sheet: One sheet, whose image may be a layer or slab from `as_slab`.
        limits: The values shown as black and as white.
        caption: Which layers are shown.
        names: Whether to write each target's name beside it.
        overlay: Segments, with their labels [row, column] from `Layers.segments`.
        markups: Each markup's label, and the markup in flat mm (right, down, depth).
        seams: A mask [row, column] of the edges of the spun strips.
        warning: One more sentence for the legend.
    """
    rows, columns = sheet.image.raster.shape
    zoom = max(1, LEAST_PIXELS / max(rows, columns))
    picture = grey_picture(sheet.image, limits, (round(columns * zoom), round(rows * zoom)))
    segments = draw_segments(picture, *overlay) if overlay else []
    draw_marks(picture, sheet)
    draw_bridges(picture, sheet)
    notes = notes_legend(sheet)
    if seams is not None:
        picture.paste(SEAM, mask=Image.fromarray(np.uint8(128) * seams).resize(picture.size))
        notes.append(("Thin lines: edges of the spun strips", OUTSIDE_WORDS))
    # A curve that is astray would give its name to whatever lies under it.
    traces = [t for t in sheet.review.traces if not (t.is_astray or t.target.is_surface)]
    named = [(t.target.name, t.uv) for t in traces if names]
    if names:
        draw_title(picture, sheet, (8, 6))
    pen = ImageDraw.Draw(picture)
    for text, markup in markups:
        origin = sheet.image.raster.origin
        uv = origin + markup.target().points[:, 1::-1]
        if markup.kind != "Fiducial":
            pen.line(to_picture(picture, sheet, uv), MARKUP)
        for x, y in to_picture(picture, sheet, origin + markup.points[:, 1::-1]):
            pen.ellipse((x - 6, y - 6, x + 6, y + 6), outline=MARKUP)
        named.append((text, uv))
    texts = [_one_line(text) for text, _ in named]
    in_columns = [text for text, side in zip(texts, rib_sides(texts), strict=True) if side]
    gutter = round(max((drawing.font(TEXT).getlength(t) + TEXT for t in in_columns), default=0))
    lines = [(text, np.add(to_picture(picture, sheet, uv), (gutter, 0))) for text, uv in named]
    picture = ImageOps.expand(picture, (gutter, 0), drawing.BACKGROUND)
    if lines and (hidden := draw_names(picture, lines)):
        notes.append((f"Names with no room: {hidden}", NAME))
    window = f"Window {limits[1] - limits[0]:.4g}, level {sum(limits) / 2:.4g}"
    closing = "Not for measurement. For research, not for diagnosis."
    legend = [
        [(caption, drawing.WHITE), (window, drawing.WHITE), *notes],
        marks_legend(sheet),
        [(warning, drawing.WARNING)] if warning else [],
        segments,
        [(closing, drawing.WHITE)],
    ]
    return with_frame(picture, sheet, legend, gutter)[0]
