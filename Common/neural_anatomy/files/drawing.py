"""Text, orientation letters and legends on Pillow images. Positions are (x, y) pixels."""

from collections.abc import Sequence
from functools import cache

import numpy as np
from PIL import Image, ImageDraw, ImageFont

Colour = tuple[int, int, int]
Box = tuple[int, int, int, int]  # left, top, right, bottom

BACKGROUND: Colour = (18, 20, 24)
WHITE: Colour = (240, 240, 240)
WARNING: Colour = (255, 96, 80)


@cache
def font(size: int) -> ImageFont.FreeTypeFont | ImageFont.ImageFont:
    return ImageFont.load_default(size)


def draw_text(
    image: Image.Image,
    position: tuple[float, float],
    text: str,
    *,
    size: int = 16,
    colour: Colour = WHITE,
    anchor: str = "la",
) -> None:
    """Outlined text, legible on any picture. `anchor` is Pillow's: "la" top left, "mm" centre."""
    ImageDraw.Draw(image).text(
        position, text, colour, font(size), anchor, stroke_width=1, stroke_fill=BACKGROUND
    )


def direction_letter(lps: np.ndarray) -> str:
    """The anatomical direction (L, R, P, A, S or I) nearest to an LPS vector."""
    axis = int(np.abs(lps).argmax())
    return ("LPS" if lps[axis] > 0 else "RAI")[axis]


def draw_edge_letters(
    image: Image.Image,
    *,
    left: str = "",
    right: str = "",
    top: str = "",
    bottom: str = "",
    size: int = 18,
) -> None:
    """Letters inside the middle of each edge of the image."""
    width, height = image.size
    draw_text(image, (4, height / 2), left, size=size, anchor="lm")
    draw_text(image, (width - 4, height / 2), right, size=size, anchor="rm")
    draw_text(image, (width / 2, 2), top, size=size, anchor="ma")
    draw_text(image, (width / 2, height - 2), bottom, size=size, anchor="md")


def colourise(
    values: np.ndarray, limits: tuple[float, float], colours: Sequence[Colour]
) -> np.ndarray:
    """uint8 RGB of shape (..., 3), with the colours spread evenly between the limits."""
    stops = np.linspace(*limits, len(colours))
    channels = [np.interp(values, stops, channel) for channel in np.transpose(colours)]
    return np.stack(channels, -1).round().astype(np.uint8)


def draw_legend(
    image: Image.Image, box: Box, colours: Sequence[Colour], labels: Sequence[str], title: str
) -> None:
    """A horizontal colour bar in `box`. The title above and the labels below need 22 pixels."""
    left, top, right, bottom = box
    ramp = colourise(np.linspace(0, 1, right - left), (0, 1), colours)
    image.paste(Image.fromarray(np.tile(ramp, (bottom - top, 1, 1))), (left, top))
    draw_text(image, ((left + right) / 2, top - 3), title, size=14, anchor="md")
    for x, label in zip(np.linspace(left, right, len(labels)), labels, strict=True):
        draw_text(image, (x, bottom + 3), label, size=14, anchor="ma")


def draw_scale_bar(image: Image.Image, pixel_mm: float, length_mm: float) -> None:
    """A bar of a true length in the bottom left corner."""
    y = image.height - 10
    bar = (9, y - 2, 10 + length_mm / pixel_mm, y + 1)
    ImageDraw.Draw(image).rectangle(bar, WHITE, outline=BACKGROUND)
    draw_text(image, (10, y - 3), f"{length_mm:g} mm", size=13, anchor="ld")
