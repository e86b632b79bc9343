"""Makes the user guide's pictures from the samples: python -m Testing.host.screenshots"""

import numpy as np
from PIL import Image

from Testing.host.application import Host
from Testing.host.packaging import FOLDERS, ROOT
from Testing.host.pythonqt import unwrap

PANEL_WIDTH, HEIGHT = 440, 880
UNFOLDING_VIEWS = {
    "NeuralUnfoldingFlat": (0, 0, 1000, 600),
    **{name: (250 * n, 600, 250, 280) for n, name in enumerate(("Red", "Green", "Yellow", "3D"))},
}
FOUR_UP = {
    name: (500 * (n % 2), 440 * (n // 2), 500, 440)
    for n, name in enumerate(("Red", "3D", "Green", "Yellow"))
}


def arrange(host, places):
    for name, (_left, _top, width, height) in places.items():
        host.view(name).resize((width - 2, height - 2))


def screenshot(host, widget, places):
    """The panel, and beside it each view at its (left, top, width, height)."""
    panel = unwrap(widget.parent)
    panel.setFixedSize(PANEL_WIDTH, HEIGHT)
    panel.show()
    host.settle(widget.panel)
    grabbed = panel.grab().toImage().convertToFormat(17)  # RGBA, a byte each
    pixels = np.frombuffer(grabbed.bits().asstring(grabbed.byteCount()), np.uint8)
    window = Image.new("RGB", (PANEL_WIDTH + 1000, HEIGHT), (120, 120, 120))
    window.paste(Image.fromarray(pixels.reshape(HEIGHT, PANEL_WIDTH, 4)))
    for name, (left, top, _width, _height) in places.items():
        window.paste(Image.fromarray(host.view(name).picture()), (PANEL_WIDTH + left + 1, top + 1))
    return window


def applyToSample(host, name):
    widget = host.select(name)
    for button in (widget.panel.ui.sampleButton, widget.panel.ui.applyButton):
        host.click(button)
        host.settle(widget.panel)
    return widget


def main():
    host, folder = Host(), ROOT / "Resources" / "Screenshots"
    host.catchErrors()
    host.load(FOLDERS)
    widget = applyToSample(host, "NeuralUnfolding")
    arrange(host, UNFOLDING_VIEWS)
    host.click(widget.panel.ui.showButton)
    host.settle(widget.panel)
    rib = host.scene.GetFirstNodeByName("Right rib 5").GetCurvePointsWorld()
    fracture = rib.GetPoint(round(0.55 * rib.GetNumberOfPoints()))
    host.view("NeuralUnfoldingFlat").mouse(widget.logic.patientToFlat(fracture))
    screenshot(host, widget, UNFOLDING_VIEWS).save(folder / "neural-unfolding.png")

    host.scene.Clear(0)
    arrange(host, FOUR_UP)
    widget = applyToSample(host, "SkullRearrange")
    screenshot(host, widget, FOUR_UP).save(folder / "skull-rearrange.png")


if __name__ == "__main__":
    main()
