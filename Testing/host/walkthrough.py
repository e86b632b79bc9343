"""The pictures of the unfolding guide, from the sample: python -m Testing.host.walkthrough"""

import numpy as np
import slicer

from Testing.host.application import Host
from Testing.host.packaging import FOLDERS, ROOT
from Testing.host.screenshots import arrange, screenshot

FLAT, HEIGHT = "NeuralUnfoldingFlat", 1110
VIEWS = {
    FLAT: (0, 0, 1000, 740),
    **{name: (250 * n, 740, 250, 370) for n, name in enumerate(("Red", "Green", "Yellow", "3D"))},
}


def walk(host):
    widget, images = host.select("NeuralUnfolding"), ROOT / "docs" / "images"
    panel, ui = widget.panel, widget.panel.ui

    def press(*buttons):
        for button in buttons:
            host.click(button)
            host.settle(panel)

    press(ui.sampleButton, ui.findButton)
    panel.form.controls["preset"].input.currentText = "ribs"
    press(ui.applyButton)
    arrange(host, VIEWS)
    press(ui.showButton)
    flat, logic = host.view(FLAT), widget.logic
    rib = slicer.util.arrayFromMarkupsCurvePoints(slicer.util.getNode("Right rib 5"), world=True)
    fracture = np.mean(logic.workflow.result()["bridges"][0], 0)
    flat.mouse(fracture)
    screenshot(host, widget, VIEWS, HEIGHT).save(
        ROOT / "Resources/Screenshots/neural-unfolding.png"
    )

    flat.node.SetFieldOfView(300, 300 * 738 / 998, 1)
    flat.node.JumpSliceByCentering(*(fracture - (50, 0, 0)))
    ui.opacitySlider.value = 0
    ui.overlaySelector.setCurrentNode(slicer.util.getNode("Sample ribs"))
    press(ui.curveButton)
    along = [logic.patientToFlat(point) for point in rib]
    head = max(along[0], along[-1], key=lambda point: -point[0])
    stretch = [point for point in along if point[0] < fracture[0]]
    stretch.sort(key=lambda point: np.linalg.norm(point - head))
    for point in (*stretch[: -len(stretch) // 8 : len(stretch) // 4], fracture):
        flat.picture()
        flat.click(point)
        host.settle(panel)
    for event in ("RightButtonPressEvent", "RightButtonReleaseEvent"):
        flat.mouse(fracture, event)
    screenshot(host, widget, VIEWS, HEIGHT).save(images / "slicer-measuring.png")


if __name__ == "__main__":
    application = Host()
    application.catchErrors()
    application.load(FOLDERS)
    walk(application)
