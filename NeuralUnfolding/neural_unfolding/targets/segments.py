"""From segments to named centerlines."""

from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass, field
from functools import partial

import numpy as np
from scipy import ndimage

from neural_anatomy.core.lookup import sample
from neural_anatomy.core.segmentation import Segment, Segmentation
from neural_anatomy.core.threads import map_in_threads
from neural_anatomy.core.volume import Volume, bounding_box
from neural_anatomy.errors import InputError
from neural_anatomy.progress import Job, Progress
from neural_unfolding.reading_settings import CenterlineSettings
from neural_unfolding.targets.centerlines.bones import bone_curve, is_partly_missed, join_fragments
from neural_unfolding.targets.centerlines.ribs import is_bulky, name_ribs
from neural_unfolding.targets.centerlines.spine import find_spine
from neural_unfolding.targets.centerlines.vessels import join_touching, vessel_curves
from neural_unfolding.targets.centerlines.voxels import VoxelGraph, voxel_graph
from neural_unfolding.targets.rib_names import is_rib
from neural_unfolding.targets.target import MAX_TARGETS, Target

RIBS_NAMED = "The ribs are named from their label values and from where they lie."
SPINE_FOUND = "The vertebrae give one curve, through the centres of their bodies."
MAX_VOXELS = 2_000_000  # about 3 GB
SEGMENTS_AT_ONCE = 2  # more threads would wait for the interpreter's lock, and need more memory
SPECK_VOXELS = 5  # a loose piece shorter than this many voxels has no direction
ONE_BONE_GAP_MM = 50.0
MANY_BONES_GAP_MM = 15.0  # less than the spine between two ribs' heads


@dataclass(frozen=True, eq=False)
class Centerlines:
    """The curves that were found in a segmentation, in LPS mm."""

    targets: list[Target]
    segmentation: Segmentation  # the segments that were used
    notes: list[str]  # what was assumed, bridged or left out


@dataclass(eq=False)
class _Found:
    """What one segment gives."""

    targets: list[Target] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    specks: int = 0  # pieces too small for a curve
    # A vessel's voxels and branches, which become targets once all vessels are joined.
    vessel: tuple[VoxelGraph, list[np.ndarray]] | None = None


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
    ribs = tuple(segment for segment in named.segments if is_rib(segment.name))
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


def _in_segment(
    segmentation: Segmentation, settings: CenterlineSettings, segment: Segment
) -> _Found | None:
    """The curves or surfaces of one segment, or None if it is empty."""
    name, mask = segment.name, segmentation.cropped_mask(segment)
    if mask is None:
        return None
    is_bone = settings.structure == "bone" or (settings.structure == "auto" and is_rib(name))
    if not is_bone and (surfaces := _surfaces(name, mask, settings.structure)):
        return _Found(*surfaces)
    if (count := np.count_nonzero(mask.voxels)) > MAX_VOXELS:
        raise InputError(
            f"'{name}' has {count} voxels, over the limit of {MAX_VOXELS} for a "
            "centerline: crop it, or choose a segment that is long and thin."
        )
    is_cut = None if is_bone else partial(_is_cut, segmentation, segment)
    voxels = voxel_graph(_fill_cavities(mask), is_cut)
    pieces, specks = _large_pieces(voxels, settings.min_length)
    if len(pieces) > MAX_TARGETS:
        raise InputError(
            f"'{name}' is in {len(pieces)} pieces, over the limit of {MAX_TARGETS}: "
            "remove its islands, or raise min_length."
        )
    if not is_bone:
        curves = [c for piece in pieces for c in vessel_curves(piece, settings.min_length)]
        return _Found(specks=specks, vessel=(voxels, curves))
    found, lines = _Found(specks=specks), [bone_curve(piece) for piece in pieces]
    if any(map(is_partly_missed, pieces, lines)):
        found.notes.append(f"'{name}' is not one long bone, and much of it has no curve.")
    is_numbered = any(letter.isdigit() for letter in name)
    chains = join_fragments(lines, ONE_BONE_GAP_MM if is_numbered else MANY_BONES_GAP_MM)
    for curve_name, (points, bridged) in zip(_names(name, len(chains)), chains, strict=True):
        found.targets.append(Target(curve_name, points, bridged=bridged))
    return found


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
    rest = [segment for segment in segmentation.segments if segment not in vertebrae]
    yield Progress("Finding centerlines", 0.0)
    results = map_in_threads(partial(_in_segment, segmentation, settings), rest, SEGMENTS_AT_ONCE)
    with closing(results):
        for done, (segment, found) in enumerate(zip(rest, results, strict=True), start=1):
            if found:
                targets += found.targets
                notes += found.notes
                specks += found.specks
                vessels += [(segment.name, *found.vessel)] if found.vessel else []
            else:
                empty.append(segment.name)
            yield Progress("Finding centerlines", done / len(rest))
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
