"""Makes the implant guide's pictures from generated heads: python -m Testing.host.screenshots"""

import numpy as np
from PIL import Image

from Testing.host.application import Host
from Testing.host.packaging import FOLDERS, ROOT
from Testing.host.pythonqt import unwrap

PANEL_WIDTH, HEIGHT = 440, 800
LARGE_3D = {"3D": (0, 0, 700, 800), "Red": (700, 0, 300, 400), "Green": (700, 400, 300, 400)}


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


def main():
    host = Host()
    host.catchErrors()
    host.load(FOLDERS)
    # These import Slicer's packages, which the host has only now provided.
    from Testing.slicer_modules.heads import AXIS, Head
    from Testing.slicer_modules.test_skull_operation import choose, clickAt, openOn, press

    def save(path, places=LARGE_3D):
        screenshot(host, host.select("SkullRearrange"), places).save(ROOT / path)

    head = Head(0.7)
    arrange(host, LARGE_3D)
    panel, ui, _logic = openOn(host, head.withTumour())
    press(host, panel, ui.outlineButton)
    clickAt(host, panel, head.ring(25, 10), finish=True)
    choose(host, panel, ui.presetBox, "PEEK, with tabs")
    press(host, panel, ui.applyButton)
    choose(host, panel, ui.viewBox, "The cutting guide on the skull")
    save("docs/images/slicer-implant-guide.png")
    panel.form.controls["case_id"].input.text = "A-17"
    panel.form.controls["engrave"].input.checked = True
    host.settle(panel)
    choose(host, panel, ui.viewBox, "The implants on the skull, with their way in")
    ui.tabs.setCurrentWidget(ui.fixPage)
    save("Resources/Screenshots/skull-rearrange.png")

    host.scene.Clear(0)
    panel, ui, _logic = openOn(host, head.withSunkenFlap())
    press(host, panel, ui.flapButton)
    clickAt(host, panel, [head.site - 3 * AXIS])
    ui.tabs.setCurrentWidget(ui.resectPage)
    save("docs/images/slicer-implant-flap.png")
    choose(host, panel, ui.presetBox, "Titanium onlay")
    press(host, panel, ui.applyButton)
    ui.tabs.setCurrentWidget(ui.materialPage)
    save("docs/images/slicer-implant-onlay.png")


if __name__ == "__main__":
    main()
