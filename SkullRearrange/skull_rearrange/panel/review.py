"""The panel's Review section: the defects, the checks, and what the views show."""

from collections.abc import Callable
from typing import Any

import qt
from slicer.i18n import tr as _
from slicer.i18n import translate

from neural_anatomy.panel.checklist import Row
from skull_rearrange.checks.design import Design, Implant
from skull_rearrange.completion.edits import open_gaps
from skull_rearrange.scene import display

DEFECT, GAP = "defect", "gap"
ALARM = "#d9342b"
MAP_OF_CHECK = {
    "insertion_mm": "insertion",
    "rim_gap_mm": "gap",
    "rim_step_mm": "step",
    "lap_edge_mm": "lap_edge",
    "contour_mm": "contour",
    "groove_mm": "groove",
    "intrusion_mm": "intrusion",
    "asymmetry_mm": "asymmetry",
    "wall_mm": "thickness",
    "edge_mm": "thickness",
    "opening_mm2": "opening",
    "covered_percent": "opening",
}


class KeyedComboBox:
    """Drives a QComboBox whose rows have keys."""

    def __init__(self, box: Any, onChosen: Callable[[str], object]) -> None:
        self._box = box
        self._rows: list[tuple[str, str]] = []
        box.connect("currentIndexChanged(int)", lambda index: onChosen(self._rows[index][0]))

    def show(self, texts: dict[str, str], chosen: str) -> None:
        wasBlocked = self._box.blockSignals(True)
        if list(texts.items()) != self._rows:
            self._rows = list(texts.items())
            self._box.clear()
            self._box.addItems(list(texts.values()))
        self._box.currentIndex = list(texts).index(chosen) if chosen in texts else 0
        self._box.blockSignals(wasBlocked)


class CheckListing:
    """Drives a QListWidget of checks. Choosing one asks for its colour map."""

    def __init__(self, widget: Any, onMap: Callable[[str], object]) -> None:
        self._widget = widget
        self._rows: list[tuple[str, str, str]] = []  # text, colour, map
        widget.connect("currentRowChanged(int)", lambda row: onMap(self._rows[row][2]))

    def show(self, design: Design | None, isDraft: bool = False) -> None:
        rows = [row for one in design.implants for row in _checkRows(design, one)] if design else []
        if isDraft:
            rows = [(_("The grey part is NOT CHECKED yet."), "", "")]
        if rows == self._rows:
            return
        wasBlocked = self._widget.blockSignals(True)
        self._rows = rows
        self._widget.clear()
        self._widget.addItems([text for text, _colour, _map in rows])
        for index, (_text, colour, _map) in enumerate(rows):
            if colour:
                self._widget.item(index).setForeground(qt.QBrush(qt.QColor(colour)))
        self._widget.blockSignals(wasBlocked)


def _checkRows(design: Design, implant: Implant) -> list[tuple[str, str, str]]:
    """What failed comes first."""

    def rows(passed: bool, text: str, colour: str) -> list[tuple[str, str, str]]:
        checks = (check for check in implant.checks if check.passed == passed)
        return [(text.format(text=c.message), colour, MAP_OF_CHECK.get(c.name, "")) for c in checks]

    failed, passed = rows(False, _("FAILED: {text}"), ALARM), rows(True, _("Passed: {text}"), "")
    heading = _verdict(design, implant)
    heading = f"— {heading[:1].upper()}{heading[1:]} —"
    return [(heading, "" if design.passes(implant) else ALARM, ""), *failed, *passed]


def _verdict(design: Design, implant: Implant) -> str:
    text = _("implant {number} passed") if design.passes(implant) else _("implant {number} FAILED")
    return str(text.format(number=implant.number))


def defectRows(design: Design, kept: list[int], chosen: Design, isDraft: bool) -> list[Row]:
    """The rows of the defects' list: each defect with its verdict, and then the small gaps.

    Args:
        design: The design with every defect.
        kept: The numbers of the defects that are not left out.
        chosen: The design as Export would write it.
        isDraft: Whether unchecked parts are shown in place of the implants.
    """
    verdicts = {
        kept[implant.number - 1]: _("not checked yet") if isDraft else _verdict(chosen, implant)
        for implant in chosen.implants
    }
    sides = {"left": _("Left"), "right": _("Right"), "midline": _("Midline")}
    rows = []
    for number, defect in enumerate(design.repair.defects, 1):
        verdict = verdicts.get(number, _("no implant") if number in kept else _("left out"))
        size = f"{defect.area_mm2 / 100:.1f} cm², {defect.volume_mm3 / 1000:.1f} cm³"
        rows.append(Row(f"{sides[defect.side]}, {size}: {verdict}", ((DEFECT, number),)))
    for number, gap in open_gaps(design.repair).items():
        text = _("{side}, {area:.0f} mm²: small gap {number}, tick to fill it")
        text = text.format(side=sides[gap.side], area=gap.area_mm2, number=number)
        rows.append(Row(text, ((GAP, number),)))
    return rows


def viewTexts() -> dict[str, str]:
    """The label of each view, by its name."""
    return {
        display.ON_SKULL: _("The implants on the skull, with their way in"),
        display.ALONE: _("The implants alone"),
        display.UNDERCUT: _("The undercuts that were taken off, in orange"),
        display.COMPLETED: _("The completed skull"),
        display.SCANNED: _("The skull as scanned, with what must come out or was set aside"),
    }


def mapTexts(design: Design | None) -> dict[str, str]:
    """The label of each of a design's colour maps by its name, after "" for the verdict."""
    maps = display.mapsOf(design) if design else {}
    titles = {name: translate("NeuralAnatomy", colourMap.title) for name, colourMap in maps.items()}
    return {"": _("Verdict: blue passed, red failed"), **titles}
