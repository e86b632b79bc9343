"""Looking at a result: layers and slabs, segments, another volume, and the way to the patient."""

from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, replace
from functools import lru_cache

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
from neural_unfolding.jobs.reading import (
    Reading,
    as_slab,
    is_sheet_itself,
    preset_settings,
    vessel_profiles,
)
from neural_unfolding.quality.profiles import Profile
from neural_unfolding.quality.registration import register_warning
from neural_unfolding.reading_settings import PRESETS, ViewSettings
from neural_unfolding.reformat.layers import Layers, layer_step
from neural_unfolding.reformat.sections import Sections
from neural_unfolding.scene.outputs import SCALAR_VOLUME, writeLayer
from neural_unfolding.scene.pictures import Layer, Picture, layer, sideBySide, withOutside
from neural_unfolding.scene.workflow import Workflow
from neural_unfolding.settings import ExportSettings
from neural_unfolding.targets.target import same_targets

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
        return is_sheet_itself(self.view) and not (self.other or self.overlayKeys)

    def reading(self, volume: Volume) -> Reading:
        """These choices as arrays that the worker may read, for the scan `volume`."""
        overlay = None
        if self.overlay and self.overlayKeys:
            overlay = self.overlay.only(self.overlay.world, self.overlayKeys)
        others = [self.other.volume] if self.other else []
        return Reading(volume, self.view, overlay, others, self.bone.volume if self.bone else None)


@dataclass(frozen=True, eq=False)
class DisplayImages:
    """The mosaics of the scan's layer or slab, of another volume, and of the segments."""

    layer: Layer
    other: Volume | None
    segments: Segmentation | None
    warning: str | None  # about the other volume's register


class LayerCache:
    """One picture's layers, kept while they are in use. It needs no scene."""

    def __init__(self, getPicture: Callable[[], Picture]) -> None:
        self.getPicture = getPicture
        self._layers: dict[tuple[Volume | None, Volume | None], list[Layers]] = {}
        self._registerWarning = lru_cache(1)(self._checkRegister)
        self.prepared: list[Layers] = []  # the scan's, once they can be cut with no wait
        self.profiles: Sequence[Profile] = ()  # of the vessels, from then on

    def layers(self, reading: Reading, other: Volume | None = None) -> list[Layers]:
        """Each sheet's layers of the scan or of `other`. Volumes not in `reading` are dropped."""
        keys = [(each, reading.bone) for each in (None, *reading.others)]
        kept = {key: layers for key, layers in self._layers.items() if key in keys}
        if (other, reading.bone) not in kept:
            picture = self.getPicture()
            made = [reading.layers(sheet, other) for sheet in picture.unfolding.sheets]
            for layers, tile in zip(made, picture.mosaic.tiles, strict=True):
                layers.strips = tile.strips  # found once, for every volume and for the pointer
            kept[other, reading.bone] = made
        self._layers = kept
        return kept[other, reading.bone]

    def _checkRegister(self, scan: Volume, other: Volume) -> str | None:
        return register_warning(scan, other, self.getPicture().unfolding.fit.targets)

    def displayImages(self, reading: Reading) -> DisplayImages:
        """Compute the images that a reading shows."""
        picture, view, own = self.getPicture(), reading.view, self.layers(reading)
        mosaic, shownLayer, other, segments = picture.mosaic, picture.layer, None, None
        sheets, warning = picture.unfolding.sheets, None
        # A plate's sheet stays as it is while the curves beside it spin.
        views = [
            view if tile is mosaic.tiles[0] or tile.hasCurves else replace(view, spin=0.0)
            for tile in mosaic.tiles
        ]
        if not is_sheet_itself(view):
            sheets = tuple(map(as_slab, sheets, own, views))
            depths = np.array(own[0].indices(view.depth, view.slab)) * own[0].step
            shownLayer = layer(mosaic, sheets, picture.faults, view, depths)
        for volume in reading.others:
            pairs = zip(self.layers(reading, volume), views, strict=True)
            slabs = [layers.slab(replace(each, hide_bone=False)) for layers, each in pairs]
            other = sideBySide(mosaic, [slab.values for slab in slabs])
            beyond = [s.image.inside & ~slab.inside for s, slab in zip(sheets, slabs, strict=True)]
            shownLayer = withOutside(shownLayer, mosaic, beyond)
            warning = self._registerWarning(reading.volume, volume)
        if overlay := reading.overlay:
            pairs = zip(own, views, strict=True)
            labels = zip(
                *(each.segments(overlay, v.depth, v.spin) for each, v in pairs), strict=True
            )
            segments = replace(overlay, layers=tuple(map(mosaic.volume, labels)))
        return DisplayImages(shownLayer, other, segments, warning)

    def readAhead(self, reading: Reading) -> Job[None]:
        """Read the layers to each side of those shown, so that scrolling need not wait."""
        yield Progress("Reading layers", 0)
        for layers in self.layers(reading):
            view = reading.view
            yield from layers.prepare(READ_AHEAD_LAYERS * layers.step + view.slab / 2, view.depth)
            yield Progress("Finding the strips", 1)
            layers.prepare_spin()
        if not self.prepared:
            yield Progress("Measuring the vessels", 1)
            self.profiles = vessel_profiles(self.getPicture().unfolding, reading.volume)
        self.prepared = self.layers(reading)


class Viewing:
    """Keeps the result's nodes on the chosen layers, and maps points through them."""

    def __init__(self, workflow: Workflow) -> None:
        self.workflow, self.parameters = workflow, workflow.parameters
        self.forget()

    def forget(self) -> None:
        self._layerCache: LayerCache | None = None
        self._shown: tuple[object, DisplayChoices] | None = None

    def choices(self) -> DisplayChoices:
        """The present display choices. Raises InputError if one cannot be shown."""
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

    def layerCache(self) -> LayerCache:
        getPicture = self.workflow.picture()
        if self._layerCache is None or self._layerCache.getPicture is not getPicture:
            self._layerCache = LayerCache(getPicture)
        return self._layerCache

    def isCurrent(self, choices: DisplayChoices) -> bool:
        """Whether the result's nodes already show these choices."""
        result = self.workflow.existing()
        if choices.isPlain:
            return bool(result["isPlain"]) and choices.preset == _presetOf(result)
        isWritten = self._shown == (self.workflow.mosaic(), choices)
        return isWritten and result["look"] == _storedForm(choices)

    def segmentsNode(self) -> Node:
        """The segments on the flat image, if they are those of the result as it is shown."""
        result, shown = self.workflow.result(), self._shown
        isOwn = result and shown and shown[0] is self.workflow.mosaic() and not result["isPlain"]
        return findHelper(FLAT_SEGMENTS) if isOwn and shown and shown[1].overlayKeys else None

    def displayTask(self, choices: DisplayChoices) -> Task:
        """Rewrite the result's nodes to show these choices."""
        workflow, layerCache = self.workflow, self.layerCache()
        result, mosaic = workflow.existing(), workflow.mosaic()
        reading = choices.reading(workflow.scan().volume)
        isNewPreset = choices.preset != _presetOf(result)

        def job() -> Job[tuple[DisplayImages, tuple[float, float] | None]]:
            yield Progress("Reading layers", 0.0)
            greyRange, window = None, ExportSettings()
            if isNewPreset:
                if choices.preset in PRESETS:
                    window = preset_settings(choices.preset, reading.volume)[2]
                greyRange = grey_limits(layerCache.getPicture().unfolding, window)
            return layerCache.displayImages(reading), greyRange

        def commit(outcome: tuple[DisplayImages, tuple[float, float] | None]) -> Result:
            images, greyRange = outcome
            if workflow.result() != result or workflow.mosaic() is not mosaic:
                return result  # the sheet has changed since
            writeLayer(result, layerCache.getPicture(), images.layer)
            if greyRange:
                setGreys(result.node("Image"), greyRange)
            _writeOther(result, choices.other and choices.other.node, images.other)
            if images.segments:
                writeSegments(findHelper(FLAT_SEGMENTS) or _addFlatSegments(), images.segments)
            result["otherWarning"] = images.warning
            workflow.recordCompanions(result)
            result["look"], result["isPlain"] = _storedForm(choices), choices.isPlain
            self._shown = mosaic, choices
            return result

        return Task(job(), commit)

    def readAheadJob(self, choices: DisplayChoices) -> Job[None]:
        return self.layerCache().readAhead(choices.reading(self.workflow.scan().volume))

    def layerStep(self) -> float:
        """The mm between two layers."""
        return layer_step(self.workflow.mosaic().tiles[0].raster, self.workflow.scan().volume)

    # Between the flat image and the patient

    def toPatient(self, ras: Sequence[float]) -> np.ndarray | None:
        """The RAS point shown at a RAS point of the flat image. In a slab, the voxel shown."""
        mosaic, result = self.workflow.mosaic(), self.workflow.existing()
        if (found := mosaic.locate(ras)) is None:
            return None
        (tile, flat), (nearest, farthest) = found, result["depths"]
        flat[2] = nearest
        if farthest > nearest:
            stored, raster = result["look"], mosaic.tiles[tile].raster
            view = ViewSettings(
                **{name: stored[name] for name in asdict(ViewSettings()) if name in stored}
            )
            bone = self.workflow.bone() if view.hide_bone else None
            other = self._shown[1].other if self._shown else None
            reading = DisplayChoices(view, "", other, bone, None, ()).reading(
                self.workflow.scan().volume
            )
            (row,), (column,) = raster.nearest(raster.origin + flat[None, 1::-1])
            flat[2] = self.layerCache().layers(reading)[tile].depth_at(row, column, view)
        return mosaic.tiles[tile].spun(result["spin"] or 0).to_patient(flat)[0] * FLIP

    def toFlat(self, ras: Sequence[float]) -> np.ndarray | None:
        """Where the flat image shows a patient's RAS point, or None if far from the layers."""
        mosaic, result = self.workflow.mosaic(), self.workflow.existing()
        lps, spin = np.array([ras]) * FLIP, result["spin"] or 0
        tile, flat, found = mosaic.find(lps, result["depths"], spin, mosaic.near)
        return mosaic.toView(tile, flat[0]) if found[0] else None

    def sectionsAt(self, ras: np.ndarray) -> Sections | None:
        """The sections of the curve nearest to a patient's RAS point, once the layers are read."""
        if not self.isPrepared():
            return None
        layers = self.layerCache().prepared[0]  # the first sheet holds every curve
        return layers.sections(ras * FLIP, self.workflow.existing()["spin"] or 0)

    def profiles(self) -> Sequence[Profile]:
        """The vessels' profiles, once the layers are read."""
        return self.layerCache().profiles if self.isPrepared() else ()

    def profileAt(self, sections: Sections) -> Profile | None:
        """The profile of the curve that `sectionsAt` has cut, if it is a vessel."""
        curve = self.layerCache().prepared[0].strips.axes[sections.curve].target
        return next((p for p in self.profiles() if same_targets([p.axis.target], [curve])), None)

    def isPrepared(self) -> bool:
        """Whether the read-ahead has ended for the result of an unchanged scan."""
        result = self.workflow.result()
        return bool(result and self.workflow.scanMatches(result) and self.layerCache().prepared)


def _storedForm(choices: DisplayChoices) -> dict[str, object]:
    """The settings that a result stores under "look"."""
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
