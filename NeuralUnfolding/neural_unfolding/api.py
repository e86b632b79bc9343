"""The Python interface. Everything is in LPS millimetres, and bad input raises InputError.

result = unfold(read_scan("ct.nii.gz"), read_targets("ribs.mrk.json"))
write_result(result, "ribs")
"""

from collections.abc import Callable, Sequence

from neural_anatomy.core.volume import Volume
from neural_anatomy.errors import InputError
from neural_anatomy.files.volumes import read_scan
from neural_anatomy.progress import Progress, drain
from neural_unfolding.core.fit import Fit
from neural_unfolding.core.phantom import chest_phantom
from neural_unfolding.core.targets import Target
from neural_unfolding.files.masks import read_mask
from neural_unfolding.files.results import read_fit, write_result
from neural_unfolding.files.targets import read_targets, write_targets
from neural_unfolding.jobs.unfolding import Unfolding, apply_fit, unfolding_job
from neural_unfolding.settings import ExportSettings, FitSettings, ReadoutSettings

__all__ = [
    "ExportSettings",
    "Fit",
    "FitSettings",
    "InputError",
    "ReadoutSettings",
    "Target",
    "Unfolding",
    "Volume",
    "apply_fit",
    "chest_phantom",
    "read_fit",
    "read_mask",
    "read_scan",
    "read_targets",
    "unfold",
    "write_result",
    "write_targets",
]


def unfold(
    volume: Volume,
    targets: Sequence[Target],
    fit_settings: FitSettings | None = None,
    readout_settings: ReadoutSettings | None = None,
    on_progress: Callable[[Progress], object] | None = None,
    *,
    mask: Volume | None = None,
    bone: Volume | None = None,
) -> Unfolding:
    """Fit a sheet through the targets, and read the volume out along it.

    `mask` is the organ for the mask loss, and `bone` is what the intensity loss leaves out.
    Look at the result's `warnings` before relying on its `image`.
    """
    job = unfolding_job(volume, targets, fit_settings, readout_settings, mask, bone)
    return drain(job, on_progress)
