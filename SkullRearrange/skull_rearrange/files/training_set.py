"""From folders of skulls to one packed training set."""

from pathlib import Path

from neural_anatomy.errors import InputError
from neural_anatomy.files.volumes import read_volume
from neural_anatomy.progress import Job, Progress, portion
from skull_rearrange.bone.fields import tight
from skull_rearrange.bone.segmentation import bone_of
from skull_rearrange.training.pack import Head, Pack, pack_heads

ENDINGS = (".nii", ".nii.gz", ".nrrd", ".mha")
SMALLEST_SKULL_MM3 = 150_000  # data sets keep implants beside their skulls


def pack_folders(folders: list[Path]) -> Job[Pack]:
    """Align and pack the skulls in the folders' image files. Smaller objects are skipped."""
    paths = [
        path
        for folder in folders
        for path in sorted(folder.iterdir())
        if path.name.endswith(ENDINGS)
    ]
    heads = []
    for index, path in enumerate(paths):
        yield Progress(f"Reading {path.name}", 0.5 * index / len(paths))
        bone = bone_of(read_volume(path))
        if bone.voxels.sum() * bone.voxel_mm3 >= SMALLEST_SKULL_MM3:
            heads.append(Head.of(tight(bone)))
    if not heads:
        raise InputError(f"No skull was found in {', '.join(map(str, folders))}.")
    return (yield from portion(pack_heads(heads), 0.5, 1))
