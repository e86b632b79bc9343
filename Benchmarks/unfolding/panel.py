"""How soon the Slicer panel answers on ribs-01: python -m Benchmarks.unfolding.panel

It runs in the test host. Times end when the view has its new image, before the view is drawn.
"""

import time

import numpy as np
import slicer

from Testing.host.application import Host
from Testing.host.packaging import FOLDERS, ROOT

CASE = ROOT.parent / "shared" / "data" / "unfolding" / "ribs-01"
LOOKS = (("depth", 1.0), ("depth", 15.0), ("depth", 0.0), ("slab", 10.0), ("projection", "mean"))


def now():
    return np.array([time.perf_counter(), time.process_time()])


def main():
    host = Host()
    host.catchErrors()
    host.load(FOLDERS)
    panel = host.select("NeuralUnfolding").panel
    ui, load = panel.ui, host.logics["Volumes"].AddArchetypeVolume

    def report(name, start, isDone):
        host.waitUntil(isDone)
        print("| {} | {:.0f} | {:.0f} |".format(name, *1000 * (now() - start)))

    def caption():
        return panel.annotations.content.legend[0][0][0]

    ui.volumeSelector.setCurrentNode(load(str(CASE / "volume.nii.gz"), "CT", 0))
    ui.sourceSelector.setCurrentNode(load(str(CASE / "labels.nii.gz"), "Labels", 1))
    host.settle(panel)
    print("| Action | Wall, ms | CPU, ms |\n| --- | --- | --- |")
    start = now()
    host.click(ui.applyButton)
    report("Labels to flat image", start, panel.workflow.result)
    for step in (-20, 20, 30, -30):
        host.settle(panel)
        start = now()
        panel.form.controls["smoothness"].input.value += step
        name = f"Smoothness {panel.parameters['smoothness']:g}"
        report(f"{name}, first picture", start, lambda: caption().startswith("Draft"))
        report(f"{name}, settled", start, lambda: not caption().startswith("Draft"))
    for name, value in LOOKS:
        host.settle(panel)
        start, old = now(), caption()
        panel.parameters[name] = value
        report(f"{name} {value}", start, lambda old=old: caption() != old)
    panel.parameters["slab"] = 0.0
    host.settle(panel)
    curve = slicer.util.arrayFromMarkupsCurvePoints(
        panel.parameters.nodes("Targets")[5], world=True
    )
    places = [panel.viewing.toFlat(point) for point in curve[10:30]]
    start = now()
    for place in places:
        host.view("NeuralUnfoldingFlat").mouse(place)
    report("Point at 20 places, with their sections", start, lambda: True)
    start = now()
    for degrees in range(5, 105, 5):
        panel.form.controls["spin"].input.value = degrees
        host.waitUntil(lambda degrees=degrees: f"spun {degrees} " in caption())
    report("Spin through 20 angles", start, lambda: True)


if __name__ == "__main__":
    main()
