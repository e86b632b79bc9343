"""Text, orientation letters and legends on Pillow images. Positions are (x, y) pixels."""

import unicodedata
from collections.abc import Sequence
from functools import cache
from itertools import chain

import numpy as np
from PIL import Image, ImageDraw, ImageFont

Colour = tuple[int, int, int]
Box = tuple[int, int, int, int]  # left, top, right, bottom

BACKGROUND: Colour = (18, 20, 24)
WHITE: Colour = (240, 240, 240)
WARNING: Colour = (255, 96, 80)
# Pillow's own font has little but Latin. It looks for these in the system's font folders.
SYSTEM_FONTS = (
    *("DejaVuSans.ttf", "NotoSansCJK-Regular.ttc", "DroidSansFallbackFull.ttf"),  # Linux
    *("Arial Unicode.ttf", "Hiragino Sans GB.ttc"),  # macOS
    *("segoeui.ttf", "msyh.ttc", "YuGothR.ttc", "malgun.ttf", "Nirmala.ttf", "LeelawUI.ttf"),
)
Font = ImageFont.FreeTypeFont | ImageFont.ImageFont


@cache
def font(size: int) -> Font:
    return ImageFont.load_default(size)


@cache
def _system_font(name: str, size: int) -> Font | None:
    try:
        return ImageFont.truetype(name, size)
    except OSError:
        return None


def _can_show(face: Font, letter: str) -> bool:
    needs_layout = unicodedata.bidirectional(letter) in ("R", "AL") or (
        unicodedata.category(letter).startswith("M")
    )
    if needs_layout and getattr(face, "layout_engine", None) != ImageFont.Layout.RAQM:
        return False
    return bytes(face.getmask(letter)) != bytes(face.getmask("\U0010ffff"))  # the empty box


def legible(text: str, size: int) -> list[tuple[str, Font]]:
    """The text in runs, each with a font that has its letters.

    A letter that no font has becomes its code, such as <U+75C7>: empty boxes would make two
    different names look alike.
    """
    if text.isascii():
        return [(text, font(size))]
    runs: list[tuple[str, Font]] = []
    for letter in unicodedata.normalize("NFC", text):
        faces = chain([font(size)], filter(None, (_system_font(n, size) for n in SYSTEM_FONTS)))
        if runs and not letter.isalnum():  # keeps words that read from the right in their order
            faces = chain([runs[-1][1]], faces)
        face = next((face for face in faces if letter == " " or _can_show(face, letter)), None)
        shown, face = (letter, face) if face else (f"<U+{ord(letter):04X}>", font(size))
        runs.append((runs.pop()[0] + shown if runs and runs[-1][1] is face else shown, face))
    return runs


def draw_text(
    image: Image.Image,
    position: tuple[float, float],
    text: str,
    *,
    size: int = 16,
    colour: Colour = WHITE,
    anchor: str = "la",
    outlined: bool = True,
) -> None:
    """Outlined text, legible on any picture. `anchor` is Pillow's: "la" top left, "mm" centre."""
    runs, (x, y) = legible(text, size), position
    if len(runs) > 1 or runs[0][1] is not font(size):  # from the left, on one baseline
        x -= sum(face.getlength(run) for run, face in runs) * "lmr".index(anchor[0]) / 2
        boxes = (font(size).getbbox("x", anchor=at) for at in ("l" + anchor[1], "ls"))
        y, anchor = y + next(boxes)[3] - next(boxes)[3], "ls"
    for run, face in runs:
        ImageDraw.Draw(image).text(
            (x, y), run, colour, face, anchor, stroke_width=int(outlined), stroke_fill=BACKGROUND
        )
        x += face.getlength(run) if len(runs) > 1 else 0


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
