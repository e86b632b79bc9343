"""Makes the implant guide's pictures from the sample: python -m Testing.host.screenshots"""

import numpy as np
from PIL import Image

from Testing.host.application import Host
from Testing.host.packaging import FOLDERS, ROOT
from Testing.host.pythonqt import unwrap

PANEL_WIDTH, HEIGHT = 440, 880
FOUR_UP = {
    name: (500 * (n % 2), 500 * (n // 2), 500, 500)
    for n, name in enumerate(("Red", "3D", "Green", "Yellow"))
}
LARGE_3D = {"3D": (0, 0, 1000, 720), "Red": (0, 720, 500, 400), "Green": (500, 720, 500, 400)}


def arrange(host, places):
    for name, (_left, _top, width, height) in places.items():
        host.view(name).resize((width - 2, height - 2))


def screenshot(host, widget, places, height=HEIGHT):
    """The panel, and beside it each view at its (left, top, width, height)."""
    panel = unwrap(widget.parent)
    panel.setFixedSize(PANEL_WIDTH, height)
    panel.show()
    host.settle(widget.panel)
    grabbed = panel.grab().toImage().convertToFormat(17)  # RGBA, a byte each
    pixels = np.frombuffer(grabbed.bits().asstring(grabbed.byteCount()), np.uint8)
    window = Image.new("RGB", (PANEL_WIDTH + 1000, height), (120, 120, 120))
    window.paste(Image.fromarray(pixels.reshape(height, PANEL_WIDTH, 4)))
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
    arrange(host, FOUR_UP)
    widget = applyToSample(host, "SkullRearrange")
    screenshot(host, widget, FOUR_UP, 1000).save(folder / "skull-rearrange.png")

    arrange(host, LARGE_3D)
    widget.panel.ui.holesSection.collapsed = False
    widget.panel.form.controls["hole_mm"].tick.checked = True
    host.settle(widget.panel)
    widget.panel.ui.colourBox.currentText = "Step at the rim"
    screenshot(host, widget, LARGE_3D, 1120).save(ROOT / "docs/images/slicer-implant-map.png")


if __name__ == "__main__":
    main()
