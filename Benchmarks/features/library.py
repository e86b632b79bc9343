"""Each figure is one call, in a process that has its imports behind it."""

from importlib import import_module

from Benchmarks.features.measuring import start, timed


def unfolding(size: str) -> None:
    with timed("Start"):
        from neural_unfolding import api
        from neural_unfolding.jobs.reading import as_slab
    with timed("Load torch"):
        import_module("neural_unfolding.jobs.fitting")
    with timed("Read an image file"):
        api.read_scan("ct.nrrd")
    with timed("Read a DICOM series"):
        ct = api.read_scan("dicom")
    with timed("Read curves"):
        curves = api.read_targets("curves.mrk.json")
    with timed("Read a table of points"):
        points = api.read_targets("points.csv")
    with timed("Find curves in segments"):
        api.find_centerlines(api.read_segmentation("ribs.nrrd"), (), api.CenterlineSettings("bone"))
    with timed("Trace clicks"):
        api.trace_clicks(ct, api.read_markups("clicks.mrk.json")[0].points, "Rib")
    with timed("Unfold curves"):
        result = api.unfold(ct, curves)
    with timed("Unfold loose points"):
        api.unfold(ct, points)
    with timed("Unfold with the intensity loss"):
        api.unfold(ct, curves, api.FitSettings(image_loss="intensity"))
    with timed("Apply a saved fit"):
        api.apply_fit(result.fit, ct)
    reading = api.Reading(ct)
    with timed("Show a 10 mm slab"):
        as_slab(result, reading.layers(result), api.ViewSettings(slab=10))
    with timed("Map a point to the flat image"):
        api.flat_map(result).to_flat(curves[0].points[:1])
    with timed("Export"):
        api.write_result(result, "out", None, reading)
    with timed("Export with stack, mesh, DICOM"):
        exports = api.Filing(api.FilingSettings(5, True), dicom_source=api.dicom_source(ct))
        api.write_result(result, "out", None, reading, exports)


def skull(size: str) -> None:
    with timed("Start"):
        from skull_rearrange import api
        from skull_rearrange.part_settings import ShapeSettings
        from skull_rearrange.settings import RefineSettings
    with timed("Load torch"):
        import_module("skull_rearrange.completion.refine")
    with timed("Read an STL"):
        api.read_skull("skull.stl")
    with timed("Read a DICOM series"):
        ct = api.read_skull("dicom")
    if size == "small":
        with timed("Design from a CT"):
            api.design_implants(ct)
    del ct
    with timed("Read an image file"):
        mask = api.read_skull("skull.nrrd")
    with timed("Design implants"):
        design = api.design_implants(mask)
    assert design.implants
    if size == "small":
        with timed("Design with hash refinement"):
            api.design_implants(mask, refine=RefineSettings("hash"))
    with timed("Change the clearance"):
        api.reshape(design, shape=ShapeSettings(clearance_mm=0.8))
    with timed("Add holes"):
        api.reshape(design, shape=ShapeSettings(hole_mm=2))
    with timed("Correct the missing bone"):
        api.reshape(design, missing_bone=design.repair.missing_bone)
    with timed("Export"):
        api.save(design, "out")
    if size == "small":
        with timed("Export with mould and bone"):
            api.save(design, "out", mould=True, bone_print=True)


if __name__ == "__main__":
    start(unfolding=unfolding, skull=skull)
