"""The one pipeline, from a scan to checked parts, which library, command and panel all run."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace

import numpy as np

from neural_anatomy.core.hounsfield import is_ct
from neural_anatomy.core.provenance import Provenance
from neural_anatomy.core.threads import one_blas_thread
from neural_anatomy.core.volume import Volume
from neural_anatomy.errors import InputError
from neural_anatomy.progress import Job, Progress, portion
from skull_rearrange.bone.outlines import outline_of_flap, outlines_around
from skull_rearrange.bone.resection import resect
from skull_rearrange.bone.scanned_bone import ScannedBone
from skull_rearrange.bone.soft_tissue import greys_of, soft_tissue_of
from skull_rearrange.checks.design import CHECKS_VERSION, Design
from skull_rearrange.completion.coarse_skull import CoarseSkull
from skull_rearrange.completion.contours import with_contour
from skull_rearrange.completion.edits import with_missing_bone, with_small_gaps
from skull_rearrange.completion.registration import earlier_skull, mirror_image
from skull_rearrange.completion.repair import Repair
from skull_rearrange.completion.weights import Weights, shipped_weights
from skull_rearrange.implant.part_edits import NO_EDITS, PartEdits
from skull_rearrange.jobs.design import design_parts, rechecked
from skull_rearrange.jobs.resections import guide_of, with_cuts_judged, with_guides
from skull_rearrange.jobs.stages import BONE, COARSE_STAGES, REPAIR_STAGES, are_current
from skull_rearrange.part_settings import ShapeSettings
from skull_rearrange.settings import (
    BoneSettings,
    CompleteSettings,
    ContourSettings,
    RefineSettings,
    ResectSettings,
)

REPAIR_SHARE, GUIDES_START = 0.75, 0.95  # of a whole run's time
BONE_SHARE, COMPLETE_SHARE = 0.2, 0.65  # of the repair's time, when each of these stages ends


@dataclass(frozen=True, eq=False)
class Request:
    """The inputs of one run. Those of a stage that need not run may be left out.

    Attributes:
        provenance: Every stage's settings, and the fingerprints of the inputs.
        skull: A mask, or a head CT, which then serves as its own `ct`.
        notes: What was assumed in reading the skull. They become warnings.
        weights: In place of the built-in ones.
        template: The skull that the hash and kdtree refiners copy from.
        missing_bone: An edit: the user's corrected mask of the missing bone, on any grid.
        fill_gaps: An edit: the numbers of the small gaps that get a part too.
        trims: Closed curves along which the parts are cut, each as LPS points (n, 3).
        ct: The mask's own CT, for the soft tissue.
        outlines: Closed curves on the vault, each as LPS points (n, 3). What they ring is resected.
        lesion: A mask on any grid. The bone over it is resected, with a margin.
        flaps: LPS points (3,), each on a flap or an old implant that is resected.
        earlier_skull: The same patient's mask or CT from before surgery, in any position.
        edits: The user's screws, handles and curves to keep away from.
    """

    provenance: Provenance
    skull: Volume | None = None
    notes: tuple[str, ...] = ()
    weights: Weights | None = None
    template: Volume | None = None
    missing_bone: Volume | None = None
    fill_gaps: Sequence[int] = ()
    trims: Sequence[np.ndarray] = ()
    ct: Volume | None = None
    outlines: Sequence[np.ndarray] = ()
    lesion: Volume | None = None
    flaps: Sequence[np.ndarray] = ()
    earlier_skull: Volume | None = None
    edits: PartEdits = NO_EDITS


class Pipeline:
    """Runs the stages. It keeps the last scanned and coarse skulls, which no Design holds."""

    def __init__(self) -> None:
        self._found: tuple[Provenance, ScannedBone] | None = None
        self._completed: tuple[Provenance, CoarseSkull] | None = None

    def run(self, request: Request, earlier: Design | None = None) -> Job[Design]:
        """Repair the skull, apply the user's edits, and shape and check the parts.

        Args:
            request: The inputs and settings.
            earlier: A design whose repair, with its edits, is kept if its inputs and settings
                are unchanged. Torch is then not imported.
        """
        stages = self._stages(request, earlier)
        del request  # so that the stages can free its scan
        with one_blas_thread():  # numpy's idle threads would spin on torch's cores
            return (yield from stages)

    def _stages(self, request: Request, earlier: Design | None) -> Job[Design]:
        wanted = request.provenance
        if earlier and are_current(REPAIR_STAGES, earlier.provenance, wanted):
            repair, edits, start = earlier.repair, earlier.provenance.edits, 0.0
        else:
            earlier, edits, start = None, (), REPAIR_SHARE
            repair = yield from portion(self.repair(request), 0, start)

        if request.missing_bone is not None:
            yield Progress("Reading the missing bone", start)
            before, repair = repair, with_missing_bone(repair, request.missing_bone)
            edits += ("The missing bone was corrected.", *_describe_correction(before, repair))
        repair = with_small_gaps(repair, request.fill_gaps)
        edits += tuple(f"Small gap {number} was filled." for number in request.fill_gaps)

        if earlier and earlier.provenance.same_inputs(wanted, "ct"):
            soft_tissue, greys = earlier.soft_tissue, earlier.ct_greys
        else:
            ct = request.ct or (request.skull if request.skull and is_ct(request.skull) else None)
            soft_tissue = soft_tissue_of(ct, repair.bone) if ct else None
            greys = greys_of(ct, repair.bone) if ct else None
            del ct
        request = replace(request, skull=None, ct=None)  # shaping needs their memory

        shape = wanted.settings_of(ShapeSettings)
        job = design_parts(repair, shape, request.trims, soft_tissue, request.edits)
        with ThreadPoolExecutor(1) as beside:  # an error there is raised again by `with_guides`
            for number, resection in enumerate(repair.set_aside.resections, 1):
                beside.submit(guide_of, number, resection)
            design = yield from portion(job, start, GUIDES_START)
        design = yield from portion(with_guides(design), GUIDES_START, 1)
        provenance = replace(wanted, edits=tuple(dict.fromkeys(edits)))
        return replace(design, provenance=provenance, ct_greys=greys)

    def find_bone(self, request: Request) -> Job[ScannedBone]:
        """Find the skull in the scan, unless the last one that was found holds."""
        from skull_rearrange.bone.find_bone import find_bone  # imports torch

        wanted, weights = request.provenance, request.weights or shipped_weights()
        if self._found is None or not are_current([BONE], self._found[0], wanted):
            assert request.skull, "a request without a skull comes with a current repair"
            self._found = None  # frees its memory for the next
            job = find_bone(request.skull, weights["mean_skull"], wanted.settings_of(BoneSettings))
            self._found = wanted, (yield from job)
        return self._found[1]

    def outlines(self, request: Request) -> Job[list[np.ndarray]]:
        """The request's outlines, then those proposed for its lesion and its flaps, as (n, 3)."""
        scanned, outlines = (yield from self.find_bone(request)), list(request.outlines)
        if request.lesion is not None:
            margin_mm = request.provenance.settings_of(ResectSettings).margin_mm
            outlines += outlines_around(request.lesion, scanned, margin_mm)
        return outlines + [outline_of_flap(point, scanned) for point in request.flaps]

    def repair(self, request: Request) -> Job[Repair]:
        """Complete the skull at 2 mm, unless the last completion holds, and refine it."""
        # These import torch, which reshaping does without.
        from skull_rearrange.completion.complete import complete_skull
        from skull_rearrange.completion.prepared import prepare
        from skull_rearrange.completion.refine import refine_skull

        wanted, weights = request.provenance, request.weights or shipped_weights()
        source = wanted.settings_of(ContourSettings).contour_source
        if source == "earlier" and request.earlier_skull is None:
            raise InputError("A contour from the earlier scan needs that scan (--earlier-skull).")
        completed = self._completed
        if completed is None or not are_current(COARSE_STAGES, completed[0], wanted):
            completed = self._completed = None  # frees its memory for the next
            with ThreadPoolExecutor(1) as beside:
                beside.submit(prepare, weights, wanted.settings_of(CompleteSettings))
                outlines = yield from portion(self.outlines(request), 0, BONE_SHARE)
            scanned = resect(
                (yield from self.find_bone(request)), outlines, wanted.settings_of(ResectSettings)
            )
            job = complete_skull(scanned, wanted.settings_of(CompleteSettings), weights)
            completed = self._completed = (
                wanted,
                (yield from portion(job, BONE_SHARE, COMPLETE_SHARE)),
            )
        settings = wanted.settings_of(RefineSettings)
        refining = refine_skull(completed[1], settings, weights, request.template)
        repair = yield from portion(refining, COMPLETE_SHARE, 1)
        repair = yield from portion(_with_contour(repair, source, request, weights), 1, 1)
        return with_cuts_judged(replace(repair, warnings=(*request.notes, *repair.warnings)))


def _with_contour(repair: Repair, source: str, request: Request, weights: Weights) -> Job[Repair]:
    """The repair itself, unless the user gave an earlier scan or asked for the other side."""
    from skull_rearrange.bone.find_bone import find_bone  # imports torch

    others = {}
    if request.earlier_skull is not None:
        settings = request.provenance.settings_of(BoneSettings)
        try:
            earlier = yield from find_bone(request.earlier_skull, weights["mean_skull"], settings)
        except InputError as error:
            raise InputError(f"The earlier scan cannot be used. {error}") from error
        others["earlier"] = earlier_skull(earlier, repair)
    if not others and source == "estimate":
        return repair
    yield Progress("Comparing the contours", 0)
    return with_contour(repair, source, others | {"mirror": mirror_image(repair)})


def with_todays_checks(design: Design) -> Design:
    """The design itself, unless an earlier release checked it: its parts are then checked again."""
    return rechecked(design) if design.checks_version < CHECKS_VERSION else design


def _describe_correction(before: Repair, after: Repair) -> list[str]:
    """A sentence for the missing bone that the user added, and one for what they erased."""
    old, new = before.missing_bone, after.missing_bone
    sentences = []
    for verb, changed in (("added", new.voxels > old.voxels), ("erased", old.voxels > new.voxels)):
        if len(points := new.centres(changed)):
            place = ", ".join(f"{mm:.0f}" for mm in points.mean(0))
            volume_ml = len(points) * new.voxel_mm3 / 1000
            sentences.append(f"{volume_ml:.2f} ml of it was {verb}, around LPS ({place}).")
    return sentences
