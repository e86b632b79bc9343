"""The pictures of the unfolding guide, from the sample: python -m Testing.host.walkthrough"""

import numpy as np
import slicer

from Testing.host.application import Host
from Testing.host.packaging import FOLDERS, ROOT
from Testing.host.screenshots import arrange, screenshot

FLAT = "NeuralUnfoldingFlat"
PATIENT_VIEWS = ("Red", "Green", "Yellow", "3D")
VIEWS = {
    FLAT: (0, 0, 1000, 540),
    "NeuralUnfoldingSections": (0, 540, 360, 260),
    **{name: (360 + 160 * n, 540, 160, 260) for n, name in enumerate(PATIENT_VIEWS)},
}


def walk(host):
    widget = host.select("NeuralUnfolding")
    panel, ui, logic = widget.panel, widget.panel.ui, widget.logic

    def press(*buttons):
        for button in buttons:
            host.click(button)
            host.settle(panel)

    press(ui.sampleButton, ui.applyButton)
    arrange(host, VIEWS)
    press(ui.showButton)
    flat, image = host.view(FLAT), logic.workflow.result().node("Image")
    rib = slicer.util.arrayFromMarkupsCurvePoints(slicer.util.getNode("Right rib 5"), world=True)
    along = np.array([logic.patientToFlat(point) for point in rib[5:-5]])
    columns, rows, _k = np.rint((image.GetOrigin() - along) / image.GetSpacing()).astype(int).T
    broken = slicer.util.arrayFromVolume(image)[0, rows, columns].argmin()
    flat.mouse(along[broken])
    screenshots = ROOT / "Resources" / "Screenshots"
    screenshot(host, widget, VIEWS).save(screenshots / "neural-unfolding.png")

    flat.node.SetFieldOfView(300, 300 * 538 / 998, 1)
    flat.node.JumpSliceByCentering(*along[broken // 2])
    press(ui.curveButton)
    for point in along[np.linspace(0, broken, 5).astype(int)]:
        flat.picture()
        flat.click(point)
        host.settle(panel)
    for event in ("RightButtonPressEvent", "RightButtonReleaseEvent"):
        flat.mouse(along[broken], event)
    panel.form.controls["spin"].input.value = 60
    screenshot(host, widget, VIEWS).save(ROOT / "docs/images/slicer-measuring.png")


if __name__ == "__main__":
    application = Host()
    application.catchErrors()
    application.load(FOLDERS)
    walk(application)
