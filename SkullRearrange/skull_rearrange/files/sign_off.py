"""The first page of report.pdf: what a surgeon needs in order to sign for one part."""

from datetime import date
from typing import Any

import numpy as np
from PIL import Image, ImageDraw

from neural_anatomy.core.polylines import unit_vectors
from neural_anatomy.files.drawing import Colour, direction_letter, draw_scale_bar, draw_text
from skull_rearrange.checks.design import Design, Implant
from skull_rearrange.files import paper
from skull_rearrange.files.figures import contour_sentence, edits_sentence, face_on_direction
from skull_rearrange.files.head_views import BACK, LEFT, TILE, UP, HeadViews, upright_for
from skull_rearrange.files.paper import BAD, CAUTION, GOOD, GREY, INK, PAPER, WIDTH, Line
from skull_rearrange.files.removal import removal_sentence
from skull_rearrange.files.sections import Sections
from skull_rearrange.files.shading import PointCloud, mark_directions
from skull_rearrange.files.surfaces import part_colour
from skull_rearrange.implant.part import Screw
from skull_rearrange.implant.sinuses import ESTIMATE_NOTE

SLICES = (("Axial", LEFT, -BACK), ("Coronal", LEFT, UP), ("Sagittal", BACK, UP))  # right and up
SLICE_MM = 215.0  # across a tile
SLICE_HEIGHT = 410
SCREWS_ACROSS = 16
SINUS_KEY = f"Violet: {ESTIMATE_NOTE}"
FOOTNOTE = (
    "Research software, not a medical device. The checks show that the part fits the scan, not "
    "that its shape is the one that was lost. Only bone is restored. A is the front, P the back, "
    "S the top, I the bottom, and L and R the patient's left and right."
)


def sign_off_page(
    design: Design, views: HeadViews, report: dict[str, Any], implant: Implant | None
) -> Image.Image:
    """The page for one implant, or for a design that has none. `report` is the finished one."""
    entry = report["implants"][design.implants.index(implant)] if implant else None
    facts = [(cells, INK) for cells in _facts(design, report, implant, entry) if cells[1]]
    rows = [
        heading(report, "Cranial implant plan"),
        paper.banner(*_verdict(report, entry)),
        paper.table(facts, (190, WIDTH - 190), 20),
        _before_and_after(design, views, implant),
        *([paper.text_block([(SINUS_KEY, 16, GREY)])] if _shows_sinuses(design) else []),
        *(_slices(design, views, implant) if implant else ()),
        *([_screws(entry["screws"])] if entry and entry["screws"] else []),
        paper.text_block(_notes(report)),
    ]
    return paper.page(rows, paper.stacked([_lines_to_sign(), footnote()]))


def heading(report: dict[str, Any], title: str) -> Image.Image:
    """A page's title and case, with today's date and the release on the right."""
    case = f"Case {report['case_id']}" if report["case_id"] else ""
    picture = paper.text_block([(title, 36, INK), (case, 28, INK)])
    made = f"{date.today().isoformat()}    NeuralAnatomy {report['provenance']['release']}"
    paper.write(picture, WIDTH, 16, (made, 20, GREY), "ra")
    return picture


def footnote() -> Image.Image:
    """What every page says of the checks' worth."""
    return paper.text_block([(FOOTNOTE, 15, GREY)])


def _verdict(report: dict[str, Any], entry: dict[str, Any] | None) -> tuple[str, Colour]:
    if entry and not entry["passed"]:
        return "FAILED: do not use this part. The reasons are below.", BAD
    if not report["passed"]:
        return "FAILED: the reasons are below.", BAD
    verdict = "Every check passed." if entry else "No defect was found."
    return verdict + (" Read the warnings below." if report["warnings"] else ""), GOOD


def _facts(
    design: Design, report: dict[str, Any], implant: Implant | None, entry: dict[str, Any] | None
) -> list[tuple[str, str]]:
    bone = design.repair.bone
    counts = " x ".join(map(str, bone.voxels.shape[::-1]))
    spacing = " x ".join(f"{mm:.3g}" for mm in bone.spacing)
    checksum = report["provenance"]["inputs"].get("skull")
    scan = f"{counts} voxels of {spacing} mm" + (f", checksum {checksum}" if checksum else "")
    if not (implant and entry):
        return [("Scan", scan)]
    side = (
        "In the midline" if entry["side"] == "midline" else f"The patient's {entry['side'].upper()}"
    )
    size = " x ".join(f"{mm:.0f}" for mm in entry["dimensions_mm"])
    thickness_mm = entry["median_thickness_mm"]
    thickness = f", typically {thickness_mm:.1f} mm thick" if thickness_mm else ""
    cuts = (
        f"Cut {one['number']} is {one['length_mm']:.0f} mm long, for a saw of {one['saw_mm']:g} mm "
        f"in {one['guide']['file']}."
        for one in report["resections"]
    )
    return [
        ("Defect", f"{side}, {entry['defect_area_mm2'] / 100:.1f} sq cm"),
        (
            "Part",
            f"{entry['file']}: {size} mm, {entry['part_volume_mm3'] / 1000:.1f} ml{thickness}",
        ),
        ("Material", design.settings.material or "Not stated"),
        ("Fixation", _fixation(design, entry)),
        ("Contour", contour_sentence(implant.defect) or "Our estimate, from the sound bone."),
        ("To remove", " ".join([removal_sentence(design) or "Nothing.", *cuts])),
        ("Changes", " ".join([*entry["changes"], edits_sentence(design)]).strip()),
        ("Scan", scan),
    ]


def _fixation(design: Design, entry: dict[str, Any]) -> str:
    settings = design.settings
    screws = (
        f"{len(entry['screws'])} screws of {settings.screw_length_mm:g} mm, "
        f"which go {settings.bite_mm:g} mm into the bone"
    )
    return {
        "none": "An inlay, with no fixation of its own",
        "tabs": f"An inlay with tabs, and {screws}",
        "sutures": f"An inlay with {entry['suture_holes'] // 2} pairs of suture holes",
        "onlay": f"An onlay with a flange of {settings.flange_mm:g} mm, and {screws}",
    }[settings.fixation]


def _shows_sinuses(design: Design) -> bool:
    return design.settings.has_screws or bool(design.guides)


def _before_and_after(design: Design, views: HeadViews, implant: Implant | None) -> Image.Image:
    """Face on to the part. Without a guide, the last view compares it with the other side."""
    eye = views.to_head @ face_on_direction(design, implant) if implant else LEFT
    if _shows_sinuses(design):
        views = views.with_sinuses(design.repair.lps_to_head)
    tiles = [_view(views, "Before", views.marked, eye)]
    if views.guides:
        tiles.append(_view(views, "With the cutting guide", views.marked + views.guides, eye))
    tiles.append(_view(views, "After", views.parts, eye))
    if implant and implant.part.screws:
        _number_screws(tiles[-1], views, implant.part.screws, eye)
    if not views.guides:
        title, across = ("from above", UP) if abs(eye[1]) > 0.7 else ("from the front", -BACK)
        tiles.append(_view(views, f"After, {title}", views.parts, across))
    return paper.side_by_side(tiles)


def _view(
    views: HeadViews, title: str, others: tuple[PointCloud, ...], eye: np.ndarray
) -> Image.Image:
    up = upright_for(eye)
    picture, right = views.picture(others, eye, up, PAPER), np.cross(up, eye)
    paper.write(picture, 0, 4, (title, 20, INK))
    middle, far = TILE / 2, TILE - 14
    for x, y, direction in ((14, middle, -right), (far, middle, right), (middle, far, -up)):
        paper.write(picture, x, y, (direction_letter(direction), 20, GREY), "mm")
    return picture


def _number_screws(
    tile: Image.Image, views: HeadViews, screws: tuple[Screw, ...], eye: np.ndarray
) -> None:
    places = np.array([views.pixel_of(screw.point, eye, upright_for(eye))[:2] for screw in screws])
    draw = ImageDraw.Draw(tile)
    for number, (place, away) in enumerate(zip(places, places - places.mean(0), strict=True), 1):
        x, y = place + 20 * unit_vectors(away)
        draw.line((*place, x, y), INK, 2)
        draw.ellipse((x - 11, y - 11, x + 11, y + 11), PAPER, INK)
        paper.write(tile, x, y, (str(number), 15, INK), "mm")


def _slices(design: Design, views: HeadViews, implant: Implant) -> list[Image.Image]:
    """The three usual planes through the part's middle, as a radiologist hangs them."""
    sections = Sections(design, implant.part, part_colour(design, implant))
    through, pixel_mm = implant.part.mesh.vertices.mean(0, dtype=float), SLICE_MM / SLICE_HEIGHT
    head, tiles = np.linalg.inv(design.repair.lps_to_head)[:3, 3], []
    for title, right, up in SLICES:
        axes = np.array([right, up, np.cross(right, up)]) @ views.to_head
        centre = head + axes[2] * ((through - head) @ axes[2])
        tile = sections.outlined(centre, axes, pixel_mm, (TILE - 4, SLICE_HEIGHT))
        draw_text(tile, (10, 6), title, size=18)
        mark_directions(tile, right, up)
        draw_scale_bar(tile, pixel_mm, 50)
        tiles += [tile, Image.new("RGB", (6, 1), PAPER)]
    source = "The CT" if design.ct_greys else "The bone's mask"
    caption = f"{source} through the part's middle, with its outline. Green must come out."
    return [paper.side_by_side(tiles[:-1]), paper.text_block([(caption, 16, GREY)])]


def _screws(screws: list[dict[str, Any]]) -> Image.Image:
    """One column for each screw, and what lies beside any of them."""
    blocks = []
    for start in range(0, len(screws), SCREWS_ACROSS):
        some = screws[start : start + SCREWS_ACROSS]
        numbers = ["Screw", *(str(screw["number"]) for screw in some)]
        bone = ["Bone under it, mm", *(f"{screw['bone_mm']:.1f}" for screw in some)]
        widths = [190, *[(WIDTH - 190) // SCREWS_ACROSS] * len(some)]
        blocks.append(paper.table([(numbers, GREY), (bone, INK)], widths, 19))
    beside = (f"Screw {s['number']} is beside {name}." for s in screws for name in s["beside"])
    return paper.stacked([*blocks, paper.text_block([(" ".join(beside), 19, CAUTION)])])


def _notes(report: dict[str, Any]) -> list[Line]:
    return [
        *((f"FAILED:  {text}", 19, BAD) for text in report["failures"]),
        *((f"Warning:  {text}", 19, CAUTION) for text in report["warnings"]),
    ]


def _lines_to_sign() -> Image.Image:
    picture = Image.new("RGB", (WIDTH, 110), PAPER)
    for title, left, right in (
        ("Surgeon", 0, 440),
        ("Signature", 470, 1020),
        ("Date", 1050, WIDTH),
    ):
        ImageDraw.Draw(picture).line((left, 70, right, 70), INK, 2)
        paper.write(picture, left, 76, (title, 18, INK))
    return picture
