"""Reviewing a result: the defects, the checks, and what the views show."""

from typing import TYPE_CHECKING, Any

import numpy as np
import qt
from slicer.i18n import tr as _
from slicer.i18n import translate

from neural_anatomy.panel.base import deviceName
from neural_anatomy.panel.checklist import CheckList, Row
from neural_anatomy.panel.torch_setup import requireTorch
from skull_rearrange.checks.design import Design, Implant
from skull_rearrange.checks.verdicts import Check
from skull_rearrange.completion.edits import open_gaps
from skull_rearrange.files.figures import contour_sentence
from skull_rearrange.files.removal import removal_sentence, set_aside_sentence
from skull_rearrange.panel import views
from skull_rearrange.panel.check_table import CheckTable
from skull_rearrange.panel.controls import KeyedComboBox, fitRows
from skull_rearrange.scene import display
from skull_rearrange.scene.choice import keptNumbers
from skull_rearrange.scene.outputs import implantRole

if TYPE_CHECKING:
    from skull_rearrange.panel.implants import ImplantPanel

DEFECT, GAP = "defect", "gap"
MAP_OF_CHECK = {
    "insertion_mm": "insertion",
    "rim_gap_mm": "gap",
    "rim_step_mm": "step",
    "lap_edge_mm": "lap_edge",
    "contour_mm": "contour",
    "groove_mm": "groove",
    "intrusion_mm": "intrusion",
    "asymmetry_mm": "asymmetry",
    "uncertainty_mm": "uncertainty",
    "wall_mm": "thickness",
    "edge_mm": "thickness",
    "uneven_mm": "thickness",
    "seat_mm": "seat",
    "press_mm": "seat",
    "opening_mm2": "opening",
    "covered_percent": "opening",
}


class ReviewStep:
    """Drives the defects' list, the two display choices, the checks and the notes."""

    def __init__(self, panel: "ImplantPanel") -> None:
        self.panel, self.workflow, ui = panel, panel.workflow, panel.ui
        self.defects = CheckList(ui.defectList, self.onTicked)
        self.checks = CheckTable(ui.checkTable, self.onCheck)
        # The table takes whatever height the screen has to spare, and asks for none.
        ui.checkTable.setSizePolicy(qt.QSizePolicy.Expanding, qt.QSizePolicy.Ignored)
        panel.widget.layout().setStretchFactor(ui.reviewBox, 1000)
        ui.reviewBox.layout().setStretchFactor(ui.checkTable, 1)
        self.views = KeyedComboBox(ui.viewBox, self.onView)
        self.maps = KeyedComboBox(ui.colourBox, self.onColourMap)

    def refresh(self, chosen: Design | None) -> None:
        """Show the result's design as Export would write it, if there is a result."""
        panel, ui, result = self.panel, self.panel.ui, self.workflow.result()
        ui.reviewBox.visible = chosen is not None
        self.checks.show(chosen, isDraft := bool(panel.drafts.nodes))
        if result is None or chosen is None:
            self.defects.show([], ())
            return
        design = self.workflow.design()
        for model in filter(None, (result.node(implantRole(n)) for n in result["implants"])):
            panel.follow(model, model.TransformModifiedEvent)
            panel.follow(model, model.MeshModifiedEvent)
        kept = keptNumbers(design, result["leftOut"])
        rows = defectRows(design, kept, chosen, isDraft)
        self.defects.show(rows, [(DEFECT, number) for number in kept])
        fitRows(self.defects)
        self.views.show(viewTexts(design), display.currentView(result))
        self.maps.show(mapTexts(design), result["colourMap"])
        ui.defectList.enabled = ui.viewBox.enabled = not panel.runner.busy
        if not isDraft and (notes := notesOf(chosen)) != ui.notesBox.plainText:
            ui.notesBox.plainText = notes

    def onTicked(self, members: tuple[Any, ...], isTicked: bool) -> None:
        ((kind, number),) = members
        workflow = self.workflow
        if kind == GAP:
            self.panel.start(lambda: workflow.designTask(requireTorch, [number]))
            return
        parts = (one.closes for one in workflow.design().implants if number in one.closes)
        leftOut = set(workflow.existing()["leftOut"]) - set(next(parts, [number]))
        self.panel.attempt(lambda: workflow.leaveOut(leftOut if isTicked else {*leftOut, number}))

    def onCheck(self, check: Check, ofGuide: bool) -> None:
        """Show a check's map, and go to its worst place."""
        design, name = self.workflow.design(), MAP_OF_CHECK.get(check.name, "")
        view = display.currentView(self.workflow.existing())
        if ofGuide or view not in display.WITH_IMPLANTS:
            display.showView(
                self.workflow.existing(), display.GUIDE if ofGuide else display.ON_SKULL
            )
        self.onColourMap(name if name in display.mapsOf(design) else "")
        if check.place is not None:
            views.showPlace(self.workflow, np.array(check.place))
        self.panel.tell(check.message, alarm=not check.passed)

    def onView(self, view: str) -> None:
        self.panel.start(lambda: self.workflow.viewTask(view))

    def onColourMap(self, name: str) -> None:
        self.panel.attempt(lambda: self.workflow.colourBy(name), quiet=True)


def notesOf(design: Design) -> str:
    """A line for each warning, for what must come out, and for what was made as asked."""
    lines = [_("Warning: {text}").format(text=text) for text in design.warnings]
    lines += [removal_sentence(design), set_aside_sentence(design.repair)]
    lines += [contour_sentence(implant.defect) for implant in design.implants]
    lines += [note for implant in design.implants for note in implant.part.notes]
    lines.append(_("Completed on {device}.").format(device=deviceName(design.repair.device)))
    return "\n".join(filter(None, lines))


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
        kept[number - 1]: _("not checked yet") if isDraft else _verdict(chosen, implant)
        for implant in chosen.implants
        for number in implant.closes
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


def viewTexts(design: Design) -> dict[str, str]:
    """The label of each of a design's views, by its name."""
    guide = {display.GUIDE: _("The cutting guide on the skull")} if design.guides else {}
    return {
        display.ON_SKULL: _("The implants on the skull, with their way in"),
        **guide,
        display.ALONE: _("The implants alone"),
        display.UNDERCUT: _("The undercuts that were taken off, in orange"),
        display.COMPLETED: _("The completed skull"),
        display.SCANNED: _("The skull as scanned, with what must come out or was set aside"),
    }


def mapTexts(design: Design) -> dict[str, str]:
    """The label of each of a design's colour maps by its name, after "" for the verdict."""
    maps = display.mapsOf(design)
    titles = {name: translate("NeuralAnatomy", colourMap.title) for name, colourMap in maps.items()}
    return {"": _("Verdict: blue passed, red failed"), **titles}
