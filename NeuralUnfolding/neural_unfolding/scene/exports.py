"""Writing the command's files for what the flat view shows."""

from dataclasses import replace
from pathlib import Path

import slicer

from neural_anatomy.errors import InputError
from neural_anatomy.files.scan import Scan
from neural_anatomy.progress import Job, Progress
from neural_anatomy.scene.images import localVolume
from neural_anatomy.scene.nodes import Node, referenced
from neural_anatomy.scene.tasks import Task
from neural_unfolding.files.exports import Filing
from neural_unfolding.files.results import write_result
from neural_unfolding.reading_settings import FilingSettings
from neural_unfolding.scene.markups import UserMarkups
from neural_unfolding.settings import ExportSettings


def dicomFileOf(volumeNode: Node) -> str:
    """A file of the series that Slicer's DICOM module loaded the volume from, or nothing."""
    uids = (volumeNode.GetAttribute("DICOM.instanceUIDs") or "").split()
    database = getattr(slicer, "dicomDatabase", None)
    return database.fileForInstance(uids[0]) if uids and database is not None else ""


def exportTask(markups: UserMarkups, folder: str | Path, dicomSource: str | Path = "") -> Task:
    """Write the result folder, with the layers, window, segments and markups that are shown.

    Args:
        markups: The user's markups, through which the view and the result are reached.
        folder: The result folder.
        dicomSource: A file of the scan's series, if the DICOM module did not load it.
    """
    viewing, workflow = markups.viewing, markups.workflow
    result, parameters, getPicture = workflow.existing(), workflow.parameters, workflow.picture()
    if parameters["dicom"] and not (
        dicomSource := dicomSource or dicomFileOf(result.node("Input"))
    ):
        raise InputError("DICOM needs the scan's study: give one file of its series.")
    window, settings = ExportSettings(), parameters.settings(FilingSettings)
    if image := result.node("Image"):
        display = image.GetDisplayNode()
        window = ExportSettings(window=display.GetWindow(), level=display.GetLevel())
    shown, choices = markups.shown().values(), viewing.choices()
    measured = [each for each in shown if each.figures and each.tile == 0]
    reading = replace(
        choices.reading(workflow.scan().volume),
        view=replace(choices.view, view=result["settings"]["view"], names=parameters["names"]),
        markups=[each.markup for each in shown if each not in measured],
        flat_markups=[each.flat for each in measured],
        notes=workflow.notes(referenced(result.record, "Targets")),
    )
    # The series shows the scan where it was loaded, before any transform.
    asLoaded = localVolume(result.node("Input"))

    def job() -> Job[None]:
        yield Progress("Writing", 0.1)
        exports, scan = Filing(settings, curves=True), reading.volume
        if dicomSource:
            from neural_unfolding.files import dicom_source  # pydicom is slow to load

            exports = replace(exports, dicom_source=tuple(dicom_source.read_source(dicomSource)))
            dicom_source.check_source(exports.dicom_source, asLoaded)
            scan = Scan(scan.voxels, scan.ijk_to_lps, dicom=tuple(exports.dicom_source))
        write_result(getPicture().unfolding, folder, window, replace(reading, volume=scan), exports)

    return Task(job())
