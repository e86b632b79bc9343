"""Looking at a result: layers and slabs, segments, another volume, and the way to the patient."""

from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, replace

import numpy as np

from neural_anatomy.core.segmentation import Segmentation
from neural_anatomy.core.volume import Volume
from neural_anatomy.errors import InputError
from neural_anatomy.progress import Job, Progress
from neural_anatomy.scene.images import setGreys, writeVolume
from neural_anatomy.scene.nodes import FLIP, Node, addHelper, findHelper, isPresent
from neural_anatomy.scene.results import Result
from neural_anatomy.scene.segmentations import SEGMENTATION, Segments, writeSegments
from neural_anatomy.scene.sources import Source
from neural_anatomy.scene.tasks import Task
from neural_unfolding.files.picture import SEGMENT_OPACITY
from neural_unfolding.files.preview import grey_limits
from neural_unfolding.jobs.reading import Reading, preset_settings, shown
from neural_unfolding.reading_settings import PRESETS, ViewSettings
from neural_unfolding.reformat.layers import Layers, layer_step
from neural_unfolding.scene.outputs import SCALAR_VOLUME, writeLayer
from neural_unfolding.scene.pictures import Layer, Picture, layer, sideBySide, withOutside
from neural_unfolding.scene.workflow import Workflow
from neural_unfolding.settings import ExportSettings

FLAT_SEGMENTS = "Unfolding segments"
READ_AHEAD_LAYERS = 4


@dataclass(frozen=True)
class DisplayChoices:
    """The choices that need neither a fit nor a new read-out."""

    view: ViewSettings
    preset: str
    other: Source | None
    bone: Source | None
    overlay: Segments | None
    overlayKeys: tuple[str, ...]

    @property
    def isPlain(self) -> bool:
        """Whether the scan is shown on the sheet itself, and with nothing else."""
        return self.isOnSheet and not (self.other or self.overlayKeys)

    @property
    def isOnSheet(self) -> bool:
        return not (self.view.depth or self.view.slab or self.view.hide_bone)

    def reading(self, volume: Volume) -> Reading:
        overlay = None
        if self.overlay and self.overlayKeys:
            overlay = self.overlay.only(self.overlay.world, self.overlayKeys)
        others = [self.other.volume] if self.other else []
        return Reading(volume, self.view, overlay, others, self.bone.volume if self.bone else None)


@dataclass(frozen=True, eq=False)
class DisplayImages:
    layer: Layer
    other: Volume | None
    segments: Segmentation | None


class Reader:
    """One picture's layers, kept while they are in use. It needs no scene."""

    def __init__(self, getPicture: Callable[[], Picture]) -> None:
        self.getPicture = getPicture
        self._layers: dict[tuple[Volume | None, Volume | None], list[Layers]] = {}

    def layers(self, reading: Reading, other: Volume | None = None) -> list[Layers]:
        """For each sheet. Those of volumes that the reading lacks are let go."""
        keys = [(each, reading.bone) for each in (None, *reading.others)]
        kept = {key: layers for key, layers in self._layers.items() if key in keys}
        if (other, reading.bone) not in kept:
            sheets = self.getPicture().unfolding.sheets
            kept[other, reading.bone] = [reading.layers(sheet, other) for sheet in sheets]
        self._layers = kept
        return kept[other, reading.bone]

    def see(self, reading: Reading, isOnSheet: bool) -> DisplayImages:
        picture, view, own = self.getPicture(), reading.view, self.layers(reading)
        mosaic, seen, other, segments = picture.mosaic, picture.layer, None, None
        sheets = picture.unfolding.sheets
        if not isOnSheet:
            sheets = tuple(shown(s, layers, view) for s, layers in zip(sheets, own, strict=True))
            depths = np.array(own[0].indices(view.depth, view.slab)) * own[0].step
            seen = layer(mosaic, sheets, picture.faults, view, depths)
        for volume in reading.others:
            withBone = replace(view, hide_bone=False)
            slabs = [layers.slab(withBone) for layers in self.layers(reading, volume)]
            other = sideBySide(mosaic, [slab.values for slab in slabs])
            beyond = [s.image.inside & ~slab.inside for s, slab in zip(sheets, slabs, strict=True)]
            seen = withOutside(seen, mosaic, beyond)
        if reading.overlay:
            labels = zip(*(each.segments(reading.overlay, view.depth) for each in own), strict=True)
            segments = replace(reading.overlay, layers=tuple(map(mosaic.volume, labels)))
        return DisplayImages(seen, other, segments)

    def readAhead(self, reading: Reading) -> Job[None]:
        yield Progress("Reading layers", 0)
        for layers in self.layers(reading):
            view = reading.view
            yield from layers.prepare(READ_AHEAD_LAYERS * layers.step + view.slab / 2, view.depth)


class Viewing:
    def __init__(self, workflow: Workflow) -> None:
        self.workflow, self.parameters = workflow, workflow.parameters
        self.forget()

    def forget(self) -> None:
        self._reader: Reader | None = None
        self._shown: tuple[object, DisplayChoices] | None = None

    def choices(self) -> DisplayChoices:
        parameters, workflow = self.parameters, self.workflow
        view = replace(parameters.settings(ViewSettings), view="auto", names=True)
        other = overlay = None
        if node := parameters.node("Other"):
            other = workflow.sources.get("Other", node)
            if other.isLabel:
                raise InputError(f"'{node.GetName()}' is a labelmap: overlay it as segments.")
        if node := parameters.node("Overlay"):
            overlay = workflow.segments.get("Overlay", node)
        bone = workflow.bone() if view.hide_bone else None
        keys = overlay.shownKeys() if overlay else ()
        return DisplayChoices(view, parameters["preset"], other, bone, overlay, keys)

    def reader(self) -> Reader:
        getPicture = self.workflow.picture()
        if self._reader is None or self._reader.getPicture is not getPicture:
            self._reader = Reader(getPicture)
        return self._reader

    def isCurrent(self, choices: DisplayChoices) -> bool:
        result = self.workflow.existing()
        if choices.isPlain:
            return bool(result["isPlain"]) and choices.preset == _presetOf(result)
        return self._shown == (self.workflow.mosaic(), choices) and result["look"] == _note(choices)

    def segmentsNode(self) -> Node:
        """The segments on the flat image, if they are those of the result as it is shown."""
        result, shown = self.workflow.result(), self._shown
        isOwn = result and shown and shown[0] is self.workflow.mosaic() and not result["isPlain"]
        return findHelper(FLAT_SEGMENTS) if isOwn and shown and shown[1].overlayKeys else None

    def displayTask(self, choices: DisplayChoices) -> Task:
        workflow, reader = self.workflow, self.reader()
        result, mosaic = workflow.existing(), workflow.mosaic()
        reading, isNewPreset = (
            choices.reading(workflow.scan().volume),
            choices.preset != _presetOf(result),
        )

        def job() -> Job[tuple[DisplayImages, tuple[float, float] | None]]:
            yield Progress("Reading layers", 0.0)
            greys, window = None, ExportSettings()
            if isNewPreset:
                if choices.preset in PRESETS:
                    window = preset_settings(choices.preset, reading.volume)[2]
                greys = grey_limits(reader.getPicture().unfolding, window)
            return reader.see(reading, choices.isOnSheet), greys

        def commit(made: tuple[DisplayImages, tuple[float, float] | None]) -> Result:
            seen, greys = made
            if workflow.result() != result or workflow.mosaic() is not mosaic:
                return result  # the sheet has changed since
            writeLayer(result, reader.getPicture(), seen.layer)
            if greys:
                setGreys(result.node("Image"), greys)
            _writeOther(result, choices.other and choices.other.node, seen.other)
            if seen.segments:
                writeSegments(findHelper(FLAT_SEGMENTS) or _addFlatSegments(), seen.segments)
            workflow.noteCompanions(result)
            result["look"], result["isPlain"] = _note(choices), choices.isPlain
            self._shown = mosaic, choices
            return result

        return Task(job(), commit)

    def readAheadJob(self, choices: DisplayChoices) -> Job[None]:
        return self.reader().readAhead(choices.reading(self.workflow.scan().volume))

    def layerStep(self) -> float:
        return layer_step(self.workflow.mosaic().pages[0].raster, self.workflow.scan().volume)

    # Between the flat image and the patient

    def toPatient(self, ras: Sequence[float]) -> np.ndarray | None:
        """In a slab, this is the voxel that the pixel shows."""
        mosaic, result = self.workflow.mosaic(), self.workflow.existing()
        if (found := mosaic.locate(ras)) is None:
            return None
        (page, flat), (nearest, farthest) = found, result["depths"]
        flat[2] = nearest
        if farthest > nearest:
            made, raster = result["look"], mosaic.pages[page].raster
            view = ViewSettings(
                **{name: made[name] for name in asdict(ViewSettings()) if name in made}
            )
            bone = self.workflow.bone() if view.hide_bone else None
            others = self._shown[1].other if self._shown else None
            reading = DisplayChoices(view, "", others, bone, None, ()).reading(
                self.workflow.scan().volume
            )
            pixel = np.rint(flat[1::-1] / raster.pixel).clip(0, np.array(raster.shape) - 1)
            row, column = pixel.astype(int)
            flat[2] = self.reader().layers(reading)[page].depth_at(row, column, view)
        return mosaic.pages[page].mapping.to_patient(flat)[0] * FLIP

    def toFlat(self, ras: Sequence[float]) -> np.ndarray | None:
        mosaic, depths = self.workflow.mosaic(), self.workflow.existing()["depths"]
        page, flat, found = mosaic.find(np.array([ras]) * FLIP, depths, mosaic.near)
        return mosaic.toView(page, flat[0]) if found[0] else None


def _note(choices: DisplayChoices) -> dict[str, object]:
    settings = {k: v for k, v in asdict(choices.view).items() if k not in ("view", "names")}
    return settings | {"preset": choices.preset}


def _presetOf(result: Result) -> str:
    """The preset whose window the image was last given."""
    return (result["look"] or {}).get("preset", "none")


def _writeOther(result: Result, source: Node, values: Volume | None) -> None:
    """It starts with the window and the colours of the volume that it shows."""

    def style(node: Node) -> None:
        if display := source.GetDisplayNode():
            setGreys(node, (display.GetWindowLevelMin(), display.GetWindowLevelMax()))
            node.GetDisplayNode().SetAndObserveColorNodeID(display.GetColorNodeID())

    if values is None or not isPresent(source) or source is not result.node("ChosenOther"):
        result.discard("Other")
    if values is not None and isPresent(source):
        with result.writing("Other", SCALAR_VOLUME, f"sheet of {source.GetName()}", style) as node:
            writeVolume(node, values)


def _addFlatSegments() -> Node:
    node = addHelper(SEGMENTATION, FLAT_SEGMENTS)
    node.GetDisplayNode().SetOpacity2DFill(SEGMENT_OPACITY)
    node.GetDisplayNode().SetVisibility3D(False)
    return node
