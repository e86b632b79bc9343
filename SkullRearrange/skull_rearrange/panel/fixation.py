"""The Material and Fix tabs: the presets, the part's thickness and holes, and what holds it."""

from functools import partial
from typing import TYPE_CHECKING

from slicer.i18n import tr as _

from neural_anatomy.panel.controls import Slider, number
from neural_anatomy.scene.markups import startPlacing
from skull_rearrange.panel.controls import KeyedComboBox, OptionalLength, worded
from skull_rearrange.part_settings import PRESETS, SMALLEST_HOLE_MM
from skull_rearrange.scene import display, screws

if TYPE_CHECKING:
    from skull_rearrange.panel.implants import ImplantPanel


class FixationStep:
    """Shows only the settings that the chosen fixation uses."""

    def __init__(self, panel: "ImplantPanel") -> None:
        self.panel, self.workflow, self.parameters = panel, panel.workflow, panel.parameters
        ui, add = panel.ui, panel.form.add
        self.presets = KeyedComboBox(ui.presetBox, self.onPreset)
        thickness = partial(OptionalLength, least=1.5, usual=4.0, offText=_("As the lost bone"))
        holes = partial(OptionalLength, least=SMALLEST_HOLE_MM, usual=2.0, offText=_("No holes"))
        add(ui.materialPage, "clearance_mm", _("Clearance (mm):"), Slider)
        add(ui.materialPage, "thickness_mm", _("Uniform thickness (mm):"), thickness)
        add(ui.materialPage, "sheet_mm", _("Sheet's thickness (mm):"))
        add(ui.materialPage, "hole_mm", _("Drainage holes (mm):"), holes)
        add(ui.materialPage, "hole_spacing_mm", _("Their spacing (mm):"))
        add(ui.materialPage, "hole_margin_mm", _("From the rim (mm):"))
        fixations = {
            "none": _("None: a plain inlay"),
            "tabs": _("Inlay with tabs and screws"),
            "sutures": _("Inlay with suture holes"),
            "onlay": _("Onlay with a flange and screws"),
        }
        add(ui.fixationBox, "fixation", _("Fixation:"), worded(fixations))
        add(ui.fixationBox, "flange_mm", _("Flange's width (mm):"))
        add(ui.fixationBox, "screw_length_mm", _("Screws' length (mm):"))
        add(ui.fixationBox, "fixing_spacing_mm", _("Spacing (mm):"))
        bridge = partial(number, zeroText=_("No: a part for each defect"))
        add(ui.fixationBox, "bridge_mm", _("Span a strip up to (mm):"), bridge)
        ui.addScrewButton.connect("clicked()", self.onAddScrew)
        ui.proposeButton.connect("clicked()", self.onPropose)

    def refresh(self) -> None:
        ui, parameters, result = self.panel.ui, self.parameters, self.workflow.result()
        texts = {
            "": _("Not chosen"),
            "peek": _("PEEK, with tabs"),
            "pmma": _("PMMA cast in a mould, with sutures"),
            "titanium": _("Titanium onlay"),
        }
        chosen = (
            name for name, own in PRESETS.items() if own["material"] == parameters["material"]
        )
        self.presets.show(texts, next(chosen, ""))
        fixation = parameters["fixation"]
        isOnlay, hasScrews = fixation == "onlay", fixation in ("tabs", "onlay")
        isOwn = hasScrews and screws.usersScrews(result) is not None
        for name, isUsed in {
            "clearance_mm": not isOnlay,  # a sheet lies on the bone
            "thickness_mm": not isOnlay,
            "sheet_mm": isOnlay,
            "flange_mm": isOnlay,
            "hole_spacing_mm": parameters["hole_mm"],
            "hole_margin_mm": parameters["hole_mm"],
            "screw_length_mm": hasScrews,
            "fixing_spacing_mm": fixation != "none" and not isOwn,
            "bridge_mm": parameters["bridge_mm"]
            or (result and len(self.workflow.design().repair.defects) > 1),
        }.items():
            self.panel.form.setVisible(name, bool(isUsed))
        ui.screwsBox.visible = hasScrews and bool(result and result.node(screws.ROLE))
        ui.proposeButton.enabled = isOwn

    def onPreset(self, name: str) -> None:
        self.panel.attempt(lambda: self.workflow.choosePreset(name))
        self.panel.onEdited()

    def onAddScrew(self) -> None:
        display.showView(result := self.workflow.existing(), display.ON_SKULL)
        startPlacing(result.node(screws.ROLE), isPersistent=False)

    def onPropose(self) -> None:
        screws.discardScrews(self.workflow.existing())
        self.panel.onEdited()
