"""Each figure is one call, in a process that has its imports behind it."""

from importlib import import_module

from Benchmarks.features.measuring import start, timed


def unfolding(size: str, every_row: bool) -> None:
    with timed("Start"):
        from neural_unfolding import api
        from neural_unfolding.jobs.reading import as_slab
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
    if every_row:
        with timed("Unfold loose points"):
            api.unfold(ct, points)
        with timed("Unfold with the intensity loss"):
            api.unfold(ct, curves, api.FitSettings(image_loss="intensity"))
    with timed("Apply a saved fit"):
        api.apply_fit(result.fit, ct)
    reading = api.Reading(ct)
    with timed("Show a 10 mm slab"):
        as_slab(result, reading.layers(result), api.ViewSettings(slab=10))
    layers, on_rib = reading.layers(result), curves[12].points[10]
    with timed("Spin"):
        as_slab(result, layers, api.ViewSettings(spin=45))
    with timed("Show the sections at a point"):
        assert layers.sections(on_rib)
    with timed("Map a point to the flat image"):
        api.flat_map(result).to_flat(curves[0].points[:1])
    with timed("Export"):
        api.write_result(result, "out", None, reading)
    with timed("Export with stack, mesh, DICOM"):
        exports = api.Filing(api.FilingSettings(5, True), dicom_source=api.dicom_source(ct))
        api.write_result(result, "out", None, reading, exports)
    if every_row:
        with timed("Find and unfold ribs in a bare CT"):
            api.unfold(ct, api.find_ribs(ct).targets)
    del ct, reading, layers
    head = api.read_scan("head.nrrd")
    if every_row:
        with timed("Find and unfold the vault in a bare CT"):
            api.unfold(head, api.find_skull(head))
    plate = api.read_segmentation("plate.nrrd")
    with timed("Unfold a plate"):
        assert api.unfold(head, api.find_centerlines(plate).targets).targets[0].is_surface
    with timed("Unfold vessels, with profiles"):
        result = api.unfold(head, api.read_targets("arteries.mrk.json"))
        assert api.vessel_profiles(result, head)


def skull(size: str, every_row: bool) -> None:
    with timed("Start"):
        from skull_rearrange import api
        from skull_rearrange.part_settings import ShapeSettings
        from skull_rearrange.settings import RefineSettings
    from Benchmarks.features.heads import middle_of

    with timed("Load torch"):
        import_module("skull_rearrange.completion.refine")
    with timed("Read an STL"):
        api.read_skull("skull.stl")
    with timed("Read a DICOM series"):
        ct = api.read_skull("dicom")
    if every_row:
        with timed("Design from a CT: healed rim, metal"):
            design = api.design_implants(ct)
        assert design.implants and len(design.repair.set_aside.hardware)
        ct = api.read_skull("tumour.nrrd")
        with timed("Resect, with a guide"):
            assert api.design_implants(ct, outlines=["outline.mrk.json"]).guides
    del ct
    with timed("Read an image file"):
        mask = api.read_skull("skull.nrrd")
    with timed("Design implants"):
        design = api.design_implants(mask)
    assert design.implants
    if every_row:
        with timed("Design with hash refinement"):
            api.design_implants(mask, refine=RefineSettings("hash"))
    with timed("Change the clearance"):
        api.reshape(design, shape=ShapeSettings(clearance_mm=0.8))
    with timed("Add holes"):
        api.reshape(design, shape=ShapeSettings(hole_mm=2))
    with timed("Add tabs"):
        api.reshape(design, shape=ShapeSettings(fixation="tabs"))
    with timed("Make an onlay"):
        api.reshape(design, shape=ShapeSettings(fixation="onlay"))
    top, outward = middle_of(design.implants[0].part.mesh)
    with timed("Move a handle"):
        api.reshape(design, edits=api.PartEdits(handles=[top + 3 * outward]))
    with timed("Correct the missing bone"):
        api.reshape(design, missing_bone=design.repair.missing_bone)
    with timed("Export"):
        api.save(design, "out")
    if every_row:
        with timed("Export with mould and bone"):
            api.save(design, "out", mould=True, bone_print=True)


if __name__ == "__main__":
    start(unfolding=unfolding, skull=skull)
