"""Text, tables and pages on white A4, as Pillow images. Positions and sizes are in pixels."""

import textwrap
from collections.abc import Sequence

import numpy as np
from PIL import Image, ImageDraw

from neural_anatomy.files.drawing import Colour, draw_text

PAPER: Colour = (255, 255, 255)
INK: Colour = (20, 20, 24)
GREY: Colour = (95, 98, 105)
RULE: Colour = (205, 208, 214)
GOOD: Colour = (0, 110, 60)
BAD: Colour = (200, 20, 20)
CAUTION: Colour = (150, 90, 0)
MARGIN = 84
WIDTH = 1320
PAGE_INCHES = (8.27, 11.69)
LETTER_WIDTH = 0.48  # of the letters' size, on average and with room to spare
LEADING = 1.35

Line = tuple[str, int, Colour]  # text, size, colour
Row = tuple[Sequence[str], Colour]


def write(picture: Image.Image, x: float, y: float, line: Line, anchor: str = "la") -> None:
    """Draw one line of plain text. `anchor` is Pillow's."""
    text, size, colour = line
    draw_text(picture, (x, y), text, size=size, colour=colour, anchor=anchor, outlined=False)


def text_block(lines: Sequence[Line], width: int = WIDTH) -> Image.Image:
    """Paragraphs, wrapped to a width. An empty one takes no room."""
    wrapped = [
        (piece, size, colour)
        for text, size, colour in lines
        for piece in textwrap.wrap(text, int(width / LETTER_WIDTH / size))
    ]
    tops = 3 + np.cumsum([0, *(round(LEADING * size) for _, size, _ in wrapped)])
    picture = Image.new("RGB", (width, int(tops[-1]) + 3), PAPER)
    for line, top in zip(wrapped, tops, strict=False):
        write(picture, 0, int(top), line)
    return picture


def table(rows: Sequence[Row], widths: Sequence[int], size: int) -> Image.Image:
    """Rows of wrapped cells in columns of these widths, with a rule under each."""
    strips = []
    for cells, colour in rows:
        blocks = zip(cells, widths, strict=True)
        strips.append(side_by_side([text_block([(text, size, colour)], w) for text, w in blocks]))
        strips.append(Image.new("RGB", (sum(widths), 1), RULE))
    return stacked(strips)


def side_by_side(pictures: Sequence[Image.Image]) -> Image.Image:
    """Pictures from left to right, level at the top."""
    lefts = np.cumsum([0, *(one.width for one in pictures)]).tolist()
    joined = Image.new("RGB", (lefts[-1], max(one.height for one in pictures)), PAPER)
    for one, left in zip(pictures, lefts, strict=False):
        joined.paste(one, (left, 0))
    return joined


def stacked(pictures: Sequence[Image.Image], gap: int = 0) -> Image.Image:
    """Pictures from top to bottom, level on the left."""
    tops = np.cumsum([0, *(one.height + gap for one in pictures)]).tolist()
    joined = Image.new("RGB", (max(one.width for one in pictures), tops[-1]), PAPER)
    for one, top in zip(pictures, tops, strict=False):
        joined.paste(one, (0, top))
    return joined


def banner(text: str, colour: Colour) -> Image.Image:
    """One line in a frame, across the page."""
    picture = Image.new("RGB", (WIDTH, 58), PAPER)
    ImageDraw.Draw(picture).rectangle((0, 0, WIDTH - 1, 57), outline=colour, width=4)
    write(picture, 18, 29, (text, 28, colour), "lm")
    return picture


def page(rows: Sequence[Image.Image], foot: Image.Image) -> Image.Image:
    """The rows from the top, and the foot at the bottom. A page with much to say is larger."""
    body, proportion = stacked(rows, 12), PAGE_INCHES[1] / PAGE_INCHES[0]
    height = max(body.height + foot.height + 2 * MARGIN, (WIDTH + 2 * MARGIN) * proportion)
    sheet = Image.new("RGB", (round(height / proportion), round(height)), PAPER)
    left = (sheet.width - WIDTH) // 2
    sheet.paste(body, (left, MARGIN))
    sheet.paste(foot, (left, sheet.height - MARGIN - foot.height))
    return sheet
