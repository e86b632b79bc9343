"""All that a stored thing holds, as plain values, to compare with those recorded at its release.

When an attribute is renamed, change it here and keep its key: the records never change.
"""

import zlib

import numpy as np


def checksum(values, dtype=np.float64):
    values = np.asarray(values).astype(dtype) + dtype(0)  # no minus zero
    return f"{values.shape} {zlib.crc32(values.tobytes()):08x}"


def of_fit(fit):
    return {
        "settings": vars(fit.settings),
        "device": fit.device,
        "coefficients": checksum(fit.sheet.coefficients),
        "origin": fit.sheet.origin.tolist(),
        "cell": fit.sheet.cell,
        "homes": None if fit.rest_uv is None else checksum(fit.rest_uv),
        "nodes": [checksum(nodes) for nodes in fit.nodes],
        "places": [checksum(places) for places in fit.uv],
        "targets": [
            [target.name, target.ordered, checksum(target.points), checksum(target.bridged)]
            for target in fit.targets
        ],
    }


def of_volume(volume):
    return volume and [checksum(volume.voxels, np.float32), checksum(volume.ijk_to_lps)]


def of_mesh(mesh):
    return mesh and [checksum(mesh.vertices), checksum(mesh.triangles)]


def of_defect(defect):
    return {
        "missing": of_volume(defect.missing),
        "completed": of_volume(defect.completed),
        "uncertainty": of_volume(defect.uncertainty),
        "figures": [defect.area_mm2, defect.volume_mm3, defect.side],
        "erased": checksum(defect.erased) if len(getattr(defect, "erased", ())) else None,
    }


def of_implant(implant):
    part = implant.part
    return {
        "number": implant.number,
        "defect": of_defect(implant.defect),
        "mesh": of_mesh(part.mesh),
        "outward": part.outward.tolist(),
        "undercut": [part.undercut_mm3, of_mesh(part.undercut)],
        "grid": checksum(part.ijk_to_lps),
        "holes": checksum(part.holes),
        "slivers": checksum(part.slivers),
        "checks": [[c.name, c.value, c.limit, c.passed, c.message] for c in implant.checks],
        "measures": {name: checksum(np.nan_to_num(mm)) for name, mm in implant.measures.items()},
        "unchecked_percent": implant.unchecked_percent,
    }


def of_design(design):
    repair = design.repair
    return {
        "settings": vars(design.settings),
        "implants": [of_implant(implant) for implant in design.implants],
        "trims": [checksum(curve) for curve in design.trims],
        "soft_tissue": of_volume(design.soft_tissue),
        "bone": of_volume(repair.bone),
        "missing_bone": of_volume(repair.missing_bone),
        "defects": [of_defect(defect) for defect in repair.defects],
        "small_gaps": [of_defect(gap) for gap in repair.small_gaps],
        "lps_to_head": checksum(repair.lps_to_head),
        "device": repair.device,
        "warnings": list(repair.warnings),
        "failures": list(repair.failures),
    }


def of_result(result, roles):
    """The names of a scene result's nodes, and the voxels or points that they hold."""
    import slicer

    found = {}
    for role in roles:
        node = result.node(role)
        found[role] = {"name": node.GetName()}
        if node.IsA("vtkMRMLVolumeNode"):
            found[role]["voxels"] = checksum(slicer.util.arrayFromVolume(node))
        elif node.IsA("vtkMRMLModelNode"):
            found[role]["points"] = checksum(slicer.util.arrayFromModelPoints(node))
    return found


def of_unfolding_scene(logic):
    import slicer

    result = logic.workflow.result()
    rib = slicer.mrmlScene.GetFirstNodeByName("Right rib 5")
    points = slicer.util.arrayFromMarkupsControlPoints(rib, world=True)
    flat = [logic.patientToFlat(point) for point in points]
    return {
        "nodes": of_result(result, ("Image", "Distortion", "Marks", "Sheet", "Table")),
        "warnings": result["warnings"],
        "choices": {n: logic.workflow.parameters[n] for n in ("pixel", "smoothness", "slab")},
        "flat": np.array(flat).tolist(),
        "patient": np.array([logic.flatToPatient(point) for point in flat]).tolist(),
    }


def of_skull_scene(logic):
    result = logic.workflow.result()
    return {
        "nodes": of_result(result, ("MissingBone", "Bone", "WayIn", "Implant1", "Implant2")),
        "choices": {n: logic.workflow.parameters[n] for n in ("clearance_mm", "case_id")},
        "left_out": result["leftOut"],
        "design": of_design(logic.design()),
    }
