"""One picture of the whole vault: its five views at one scale and in one window."""

from collections.abc import Sequence

from PIL import Image

from neural_anatomy.files import drawing
from neural_unfolding.files.picture import notes_legend
from neural_unfolding.files.preview import draw_marks, draw_scale, grey_picture, marks_legend
from neural_unfolding.jobs.unfolding import Unfolding

VAULT_PICTURE = "vault.png"
# The sides face each other across the front, as on a head that is seen from there.
PLACES = {"right": (0, 0), "front": (0, 1), "left": (0, 2), "back": (1, 0), "top": (1, 1)}
TILE_PIXELS = 700
TITLE, BORDER, LINE = 34, 24, 22


def draw_vault(
    sheets: Sequence[Unfolding], limits: tuple[float, float], caption: str
) -> Image.Image:
    """Draw vault.png.

    Args:
        sheets: The views of one vault, whose images may be layers or slabs from `as_slab`.
        limits: The values shown as black and as white.
        caption: Which layers are shown.
    """
    rasters = [sheet.image.raster for sheet in sheets]
    pixel_mm = max(raster.shape[1] * raster.pixel for raster in rasters) / TILE_PIXELS
    tallest = round(max(raster.shape[0] * raster.pixel for raster in rasters) / pixel_mm)
    width, height = TILE_PIXELS + 2 * BORDER, tallest + 2 * BORDER + TITLE
    page = Image.new("RGB", (3 * width, 2 * height), drawing.BACKGROUND)
    legend = {caption: drawing.WHITE}
    legend[f"Window {limits[1] - limits[0]:.4g}, level {sum(limits) / 2:.4g}"] = drawing.WHITE
    for sheet, raster in zip(sheets, rasters, strict=True):
        rows, columns = (round(size * raster.pixel / pixel_mm) for size in raster.shape)
        picture = grey_picture(sheet.image, limits, (columns, rows))
        draw_marks(picture, sheet)
        draw_scale(picture, pixel_mm)
        tile = Image.new("RGB", (columns + 2 * BORDER, rows + 2 * BORDER), drawing.BACKGROUND)
        tile.paste(picture, (BORDER, BORDER))
        drawing.draw_edge_letters(tile, **sheet.review.letters, size=16)
        error = sheet.review.figures["width_error_percent"]
        title = f"{sheet.fit.targets[0].name}, with lengths within about {error:.0f}%"
        row, column = PLACES[str(sheet.fit.vault_view)]
        left, top = column * width + (width - tile.width) // 2, row * height
        page.paste(tile, (left, top + TITLE))
        drawing.draw_text(page, (left + BORDER, top + 12), title, size=18)
        legend |= notes_legend(sheet)
        legend |= {f"Outlined: {words}": colour for words, colour in marks_legend(sheet)[1:]}
    legend["Not for measurement. For research, not for diagnosis."] = drawing.WHITE
    for line, (words, colour) in enumerate(legend.items()):
        at = 2 * width + BORDER, height + TITLE + BORDER + LINE * line
        drawing.draw_text(page, at, words, size=14, colour=colour)
    return page
