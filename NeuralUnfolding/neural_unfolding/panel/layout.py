"""The layouts with the flat view. This is imported at start-up, so it stays light."""

from typing import Any

import slicer

LAYOUT_ID, SECTIONS_LAYOUT_ID = 7341, 7342
FLAT_VIEW, SECTIONS_VIEW = "NeuralUnfoldingFlat", "NeuralUnfoldingSections"
FLAT_VIEW_GROUP, SECTIONS_VIEW_GROUP = 7341, 7342  # linked views and jumps stay within a group


def _sliceView(tag: str, orientation: str, label: str, colour: str, group: int = 0) -> str:
    values = {"orientation": orientation, "viewlabel": label, "viewcolor": colour}
    lines = [
        f'<property name="{name}" action="default">{value}</property>'
        for name, value in {**values, "viewgroup": group}.items()
    ]
    return f'<view class="vtkMRMLSliceNode" singletontag="{tag}">{"".join(lines)}</view>'


def _split(direction: str, first: str, share: int, second: str) -> str:
    """Two parts of a layout, of which the first gets `share` thousandths."""
    return (
        f'<layout type="{direction}" split="true"><item splitSize="{share}">{first}</item>'
        f'<item splitSize="{1000 - share}">{second}</item></layout>'
    )


FLAT = _sliceView(FLAT_VIEW, "Axial", "U", "#7fa8d9", FLAT_VIEW_GROUP)
SECTIONS = _sliceView(SECTIONS_VIEW, "Axial", "X", "#7fa8d9", SECTIONS_VIEW_GROUP)
PATIENT = f"""
<layout type="horizontal">
  <item>{_sliceView("Red", "Axial", "R", "#F34A33")}</item>
  <item>{_sliceView("Green", "Coronal", "G", "#6EB04B")}</item>
  <item>{_sliceView("Yellow", "Sagittal", "Y", "#EDD54C")}</item>
  <item>
    <view class="vtkMRMLViewNode" singletontag="1">
      <property name="viewlabel" action="default">1</property>
    </view>
  </item>
</layout>
"""
LAYOUTS = {
    LAYOUT_ID: _split("vertical", FLAT, 650, PATIENT),
    SECTIONS_LAYOUT_ID: _split("vertical", FLAT, 650, _split("horizontal", SECTIONS, 360, PATIENT)),
}


def registerLayout() -> None:
    """Make the layouts known to Slicer, once."""
    if manager := slicer.app.layoutManager():  # there is none without a main window
        node = manager.layoutLogic().GetLayoutNode()
        for number, description in LAYOUTS.items():
            if not node.IsLayoutDescription(number):
                node.AddLayoutDescription(number, description)


def openLayout(withSections: bool) -> None:
    """Switch to a layout with the flat view."""
    registerLayout()
    if manager := slicer.app.layoutManager():
        manager.setLayout(SECTIONS_LAYOUT_ID if withSections else LAYOUT_ID)


def sectionsWidget() -> Any:
    """The sections view's slice widget, or None before its layout has been opened."""
    manager = slicer.app.layoutManager()
    return manager.sliceWidget(SECTIONS_VIEW) if manager else None


def flatWidget() -> Any:
    """The flat view's slice widget, or None before the layout has been opened."""
    manager = slicer.app.layoutManager()
    return manager.sliceWidget(FLAT_VIEW) if manager else None
