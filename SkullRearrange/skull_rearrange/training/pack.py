"""The training set as one file: each head's mask and pose, and the mean skull."""

import lzma
from collections.abc import Iterator
from dataclasses import dataclass
from typing import BinaryIO

import numpy as np
import torch

from neural_anatomy.core.volume import Volume, transform_points
from neural_anatomy.errors import InputError
from neural_anatomy.progress import Job, Progress
from skull_rearrange.bone.alignment import POINTS, Aligner
from skull_rearrange.bone.fields import Field, coarse_field, grid_points, smooth_occupancy
from skull_rearrange.bone.head_frame import COARSE_SHAPE, COARSE_TO_HEAD
from skull_rearrange.completion.radial_profile import RayCaster, chart_uv, read_chart

PACK_VERSION = 1
VERTEX_MM = 68.0  # above the origin
ALIGNMENT_ROUNDS = 3


@dataclass(frozen=True, eq=False)
class Head:
    """One training skull: its run-length encoded mask, shape (k, j, i) and position."""

    bits: np.ndarray  # the mask, compressed
    shape: tuple[int, ...]
    ijk_to_lps: np.ndarray

    @classmethod
    def of(cls, bone: Volume) -> "Head":
        """Compress a bool bone mask without loss."""
        # Runs along i, each as its change from the row before, compress far better than bits.
        edges = np.diff(bone.voxels, axis=2, prepend=False)
        counts = edges.sum(2, dtype=np.int16).ravel()
        places = np.nonzero(edges)[2].astype(np.int16)
        changes = places.copy()
        follows, earlier = _row_before(counts)
        changes[follows] -= places[earlier]
        stream = np.concatenate([counts, changes[follows], changes[~follows]])
        bits = lzma.compress(stream.astype("<i2").tobytes())
        return cls(np.frombuffer(bits, np.uint8), bone.voxels.shape, bone.ijk_to_lps)

    def mask(self, device: torch.device) -> torch.Tensor:
        """Decompress the mask to a bool tensor [k, j, i]."""
        stream = np.frombuffer(lzma.decompress(self.bits.tobytes()), "<i2")
        counts, stream = np.split(stream, [self.shape[0] * self.shape[1]])
        follows, earlier = _row_before(counts)
        places, parents = np.empty(len(stream), np.int64), np.arange(len(stream))
        places[follows], places[~follows] = np.split(stream, [len(earlier)])
        parents[follows] = earlier
        origins = np.where(follows, 0, places)
        places[~follows] = 0
        while (parents[parents] != parents).any():  # sum each chain of changes by doubling
            places, parents = places + places[parents], parents[parents]
        rows = np.repeat(np.arange(len(counts)), counts)
        edges = torch.zeros(self.shape, dtype=torch.uint8, device=device)
        edges.view(-1)[torch.from_numpy(rows * self.shape[2] + places + origins[parents])] = 1
        return (edges.cumsum(2, dtype=torch.uint8) & 1).bool()


def _row_before(counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Which edges lie in a row with as many edges as the row before, and their partners there."""
    follows = np.repeat(np.diff(counts, prepend=-1) == 0, counts)
    return follows, np.flatnonzero(follows) - np.repeat(counts, counts)[follows]


@dataclass(frozen=True, eq=False)
class Pack:
    """A training set: the heads, their registrations and their mean skull."""

    heads: list[Head]
    lps_to_head: np.ndarray  # (head, 4, 4)
    mean_skull: np.ndarray  # on the coarse grid: the share of heads with bone there

    def save(self, file: BinaryIO) -> None:
        """Write the pack as a versioned npz archive."""
        np.savez_compressed(
            file,
            version=PACK_VERSION,
            bits=np.concatenate([head.bits for head in self.heads]),
            ends=np.cumsum([len(head.bits) for head in self.heads]),
            shapes=[head.shape for head in self.heads],
            ijk_to_lps=[head.ijk_to_lps for head in self.heads],
            lps_to_head=self.lps_to_head,
            mean_skull=self.mean_skull.astype(np.float16),
        )

    @classmethod
    def load(cls, file: BinaryIO) -> "Pack":
        """Read a saved pack. Raises InputError if its version is unknown."""
        stored = np.load(file)
        if stored.get("version") != PACK_VERSION:
            raise InputError("This is not a packed training set that this version can read.")
        bits = np.split(stored["bits"], stored["ends"][:-1])
        heads = list(map(Head, bits, map(tuple, stored["shapes"].tolist()), stored["ijk_to_lps"]))
        return cls(heads, stored["lps_to_head"], stored["mean_skull"].astype(np.float32))


def pack_heads(heads: list[Head]) -> Job[Pack]:
    """Align roughly upright heads to their own mean, which sharpens from round to round."""
    occupancies, points, cpu = [], [], torch.device("cpu")
    for index, head in enumerate(heads):
        yield Progress("Measuring heads", 0.3 * index / len(heads))
        occupancy = smooth_occupancy(Volume(head.mask(cpu).numpy(), head.ijk_to_lps), cpu)
        occupancies.append(Field(occupancy.values.half(), occupancy.to_space))
        points.append(_bone_points(occupancy))
    poses = np.stack([_vertex_pose(cloud) for cloud in points])
    for turn in range(ALIGNMENT_ROUNDS):
        aligner = Aligner(_mean_skull(occupancies, poses))
        for index, cloud in enumerate(points):
            yield Progress("Aligning", 0.3 + 0.7 * (turn + index / len(heads)) / ALIGNMENT_ROUNDS)
            poses[index] = aligner.align(cloud, any_pose=False).lps_to_head
        if turn < ALIGNMENT_ROUNDS - 1:  # keep the mean head life-sized
            poses[:, :3] /= np.median(np.linalg.norm(poses[:, :3, :3], axis=2), axis=0)[:, None]
    return Pack(heads, poses, _mean_skull(occupancies, poses).numpy())


def _bone_points(occupancy: Field) -> np.ndarray:
    """A repeatable sample of the bone, even by volume, in random order."""
    ijk = np.argwhere(occupancy.values[0].cpu().numpy() > 0.4)[:, ::-1]
    chosen = ijk[np.random.default_rng(0).integers(len(ijk), size=POINTS)]
    return transform_points(occupancy.to_space, chosen)


def _vertex_pose(points: np.ndarray) -> np.ndarray:
    top = np.percentile(points[:, 2], 99.9)
    upper = points[points[:, 2] > top - VERTEX_MM - 10]
    pose = np.eye(4)
    pose[:3, 3] = *-np.percentile(upper[:, :2], [1, 99], axis=0).mean(0), VERTEX_MM - top
    return pose


def _mean_skull(occupancies: list[Field], poses: np.ndarray) -> torch.Tensor:
    """The symmetric mean, with each head's own defects left out."""

    def placed() -> Iterator[torch.Tensor]:
        for occupancy, pose in zip(occupancies, poses, strict=True):
            field = Field(occupancy.values.float(), pose @ occupancy.to_space)
            yield field.on_grid(COARSE_SHAPE, COARSE_TO_HEAD)[0]

    total, count = sum(placed(), torch.zeros(COARSE_SHAPE)), torch.zeros(COARSE_SHAPE)
    caster = RayCaster(coarse_field(total))
    places = chart_uv(grid_points(COARSE_SHAPE, COARSE_TO_HEAD, total.device))
    for bone in placed():
        defect = read_chart(caster.profile(coarse_field(bone)).defects()[None], places)[0]
        total -= bone * defect
        count += 1 - defect
    return ((total + total.flip(2)) / (count + count.flip(2)).clamp(min=1)).clamp(0, 1)
