"""From segments to named centerlines. It needs no torch."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy import ndimage

from neural_anatomy.core.lookup import sample
from neural_anatomy.core.segmentation import Segment, Segmentation
from neural_anatomy.core.volume import Volume, bounding_box
from neural_anatomy.errors import InputError
from neural_anatomy.progress import Job, Progress
from neural_unfolding.reading_settings import CenterlineSettings
from neural_unfolding.targets.centerlines.bones import bone_curve, is_partly_missed, join_fragments
from neural_unfolding.targets.centerlines.ribs import is_bulky, is_rib, name_ribs
from neural_unfolding.targets.centerlines.spine import find_spine
from neural_unfolding.targets.centerlines.vessels import join_touching, vessel_curves
from neural_unfolding.targets.centerlines.voxels import VoxelGraph, voxel_graph
from neural_unfolding.targets.target import MAX_TARGETS, Target

RIBS_NAMED = "The ribs are named from their label values and from where they lie."
SPINE_FOUND = "The vertebrae give one curve, through the centres of their bodies."
MAX_VOXELS = 2_000_000  # about 3 GB
SPECK_VOXELS = 5  # a loose piece shorter than this many voxels has no direction
ONE_BONE_GAP_MM = 50.0
MANY_BONES_GAP_MM = 15.0  # less than the spine between two ribs' heads


@dataclass(frozen=True, eq=False)
class Centerlines:
    """The curves that were found in a segmentation, in LPS mm."""

    targets: list[Target]
    segmentation: Segmentation  # the segments that were used
    notes: list[str]  # what was assumed, bridged or left out


def choose_segments(
    segmentation: Segmentation, terms: Sequence[str] = ()
) -> tuple[Segmentation, list[str]]:
    """Choose the segments that get centerlines, once unnamed ribs are named.

    Args:
        segmentation: All segments.
        terms: Names, patterns or label values. With none, the ribs are taken. Without ribs it is
            all segments, or none if there are several and one is an organ.

    Returns:
        The chosen segments, and notes for the user on what was assumed.
    """
    named, notes = name_ribs(segmentation), []
    if named is not segmentation:
        notes.append(RIBS_NAMED)
    if terms:
        return named.choose(terms), notes
    ribs = tuple(filter(is_rib, named.segments))
    if 0 < len(ribs) < len(named.segments):
        notes.append("Only the ribs were taken: choose segments to take others.")
    if ribs or len(named.segments) == 1:
        return Segmentation(named.layers, ribs or named.segments), notes
    if (spine := find_spine(named)) and len(spine[1]) == len(named.segments):
        return named, notes
    has_organ = any(map(is_bulky, filter(None, map(named.cropped_mask, named.segments))))
    return Segmentation(named.layers, () if has_organ else named.segments), notes


def _fill_cavities(mask: Volume) -> Volume:
    """Fill closed cavities, such as the marrow in a thresholded bone."""
    # A cavity is enclosed in some plane, and planes are far quicker to label than the whole box.
    planes = (plane[None] for plane in mask.voxels if plane.any())
    if all(_label_background(plane[bounding_box(plane)][0]).max() == 1 for plane in planes):
        return mask
    background = _label_background(mask.voxels)
    return mask.with_voxels(background[1:-1, 1:-1, 1:-1] != background[0, 0, 0])


def _label_background(mask: np.ndarray) -> np.ndarray:
    return ndimage.label(~np.pad(mask, 1))[0]


def _is_cut(segmentation: Segmentation, segment: Segment, points: np.ndarray) -> np.ndarray:
    """Which LPS points lie outside the scan or in another segment, where a vessel runs on."""
    values, inside = sample(segmentation.layers[segment.layer], points, "nearest")
    others = [other.value for other in segmentation.segments if other.layer == segment.layer]
    return ~inside | np.isin(values, others)


def _large_pieces(voxels: VoxelGraph, min_length: float) -> tuple[list[VoxelGraph], int]:
    """The pieces that get a curve, and how many do not. The largest always does."""
    pieces = voxels.pieces()
    least = max(SPECK_VOXELS * voxels.size, min_length)
    large = (p for p in pieces[1:] if np.linalg.norm(np.ptp(p.points, axis=0)) >= least)
    kept = [piece for piece in (pieces[0], *large) if len(piece.points) > 1]
    return kept, len(pieces) - len(kept)


def _surfaces(name: str, mask: Volume, structure: str) -> tuple[list[Target], list[str]] | None:
    """The targets of a mask that is a skull or a plate, and notes. None if it is a tube."""
    if structure == "vessel":
        return None
    from neural_unfolding.targets.surfaces import plates  # VTK is slow to load

    if skull := plates.skull_targets(name, mask):
        return skull
    return plates.mask_plate_targets(name, _fill_cavities(mask), always=structure == "plate")


def _names(name: str, count: int) -> list[str]:
    return [f"{name} ({number})" if number > 1 else name for number in range(1, count + 1)]


def centerlines_job(
    segmentation: Segmentation,
    terms: Sequence[str] = (),
    settings: CenterlineSettings | None = None,
) -> Job[Centerlines]:
    """Find the named centerlines of segments, or the middles of plates, with progress after each.

    Args:
        segmentation: All segments.
        terms: Which to take, as for `choose_segments`.
        settings: Whether they are bones or vessels, and the shortest branch.
    """
    settings = settings or CenterlineSettings()
    listed = segmentation.listed()
    segmentation, notes = choose_segments(segmentation, terms)
    if not segmentation.segments:
        raise InputError(
            "The segments hold no ribs, and some are too bulky for a centerline: choose those to "
            f"unfold, as with --segment, from {listed}."
        )
    targets: list[Target] = []
    vessels: list[tuple[str, VoxelGraph, list[np.ndarray]]] = []
    empty, specks = [], 0
    vertebrae: list[Segment] = []
    if settings.structure in ("auto", "bone") and (spine := find_spine(segmentation)):
        targets, vertebrae = [spine[0]], spine[1]
        notes.append(SPINE_FOUND)
    for index, segment in enumerate(segmentation.segments):
        yield Progress("Finding centerlines", index / len(segmentation.segments))
        if segment in vertebrae:
            continue
        mask = segmentation.cropped_mask(segment)
        if mask is None:
            empty.append(segment.name)
            continue
        bone = settings.structure == "bone" or (settings.structure == "auto" and is_rib(segment))
        if not bone and (found := _surfaces(segment.name, mask, settings.structure)):
            targets += found[0]
            notes += found[1]
            continue
        if (count := np.count_nonzero(mask.voxels)) > MAX_VOXELS:
            raise InputError(
                f"'{segment.name}' has {count} voxels, over the limit of {MAX_VOXELS} for a "
                "centerline: crop it, or choose a segment that is long and thin."
            )
        is_cut = None if bone else partial(_is_cut, segmentation, segment)
        voxels = voxel_graph(_fill_cavities(mask), is_cut)
        pieces, dropped = _large_pieces(voxels, settings.min_length)
        specks += dropped
        if len(pieces) > MAX_TARGETS:
            raise InputError(
                f"'{segment.name}' is in {len(pieces)} pieces, over the limit of {MAX_TARGETS}: "
                "remove its islands, or raise min_length."
            )
        if bone:
            lines = [bone_curve(piece) for piece in pieces]
            if any(map(is_partly_missed, pieces, lines)):
                notes.append(f"'{segment.name}' is not one long bone, and much of it has no curve.")
            numbered = any(letter.isdigit() for letter in segment.name)
            gap = ONE_BONE_GAP_MM if numbered else MANY_BONES_GAP_MM
            chains = join_fragments(lines, gap)
            curve_names = _names(segment.name, len(chains))
            for name, (points, bridged) in zip(curve_names, chains, strict=True):
                targets.append(Target(name, points, bridged=bridged))
        else:
            curves = [c for piece in pieces for c in vessel_curves(piece, settings.min_length)]
            vessels.append((segment.name, voxels, curves))
    join_touching([voxels for _, voxels, _ in vessels], [curves for *_, curves in vessels])
    for name, _, curves in vessels:
        targets += map(Target, _names(name, len(curves)), curves)
    targets = [target for target in targets if target.length > 0 or target.is_surface]
    if not targets:
        names = ", ".join(f"'{segment.name}'" for segment in segmentation.segments)
        raise InputError(f"There is no centerline in {names}: it is empty, or a single voxel.")
    if empty:
        notes.append(f"Empty, so without a curve: {', '.join(empty)}.")
    if specks:
        notes.append(f"Loose pieces too small for a curve: {specks}.")
    return Centerlines(targets, segmentation, notes)
