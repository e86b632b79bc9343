"""The layout with the flat view. This is imported at start-up, so it stays light."""

from typing import Any

import slicer

LAYOUT_ID = 7341
FLAT_VIEW = "NeuralUnfoldingFlat"
FLAT_VIEW_GROUP = 7341  # linked views and jumps stay within a group


def _sliceView(tag: str, orientation: str, label: str, colour: str, group: int = 0) -> str:
    values = {"orientation": orientation, "viewlabel": label, "viewcolor": colour}
    lines = [
        f'<property name="{name}" action="default">{value}</property>'
        for name, value in {**values, "viewgroup": group}.items()
    ]
    return f'<view class="vtkMRMLSliceNode" singletontag="{tag}">{"".join(lines)}</view>'


LAYOUT = f"""
<layout type="vertical" split="true">
  <item splitSize="650">{_sliceView(FLAT_VIEW, "Axial", "U", "#7fa8d9", FLAT_VIEW_GROUP)}</item>
  <item splitSize="350">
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
  </item>
</layout>
"""


def registerLayout() -> None:
    """Make the layout known to Slicer, once."""
    if manager := slicer.app.layoutManager():  # there is none without a main window
        node = manager.layoutLogic().GetLayoutNode()
        if not node.IsLayoutDescription(LAYOUT_ID):
            node.AddLayoutDescription(LAYOUT_ID, LAYOUT)


def openLayout() -> None:
    """Switch to the layout with the flat view."""
    registerLayout()
    if manager := slicer.app.layoutManager():
        manager.setLayout(LAYOUT_ID)


def flatWidget() -> Any:
    """The flat view's slice widget, or None before the layout has been opened."""
    manager = slicer.app.layoutManager()
    return manager.sliceWidget(FLAT_VIEW) if manager else None
