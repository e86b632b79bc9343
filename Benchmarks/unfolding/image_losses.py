"""What each image loss gains on the real cases. Pass `paper` for a short run of that method."""

import sys

import numpy as np
from cases import DATA, curves, scan
from running import print_heading, print_row
from scipy.spatial import cKDTree

from neural_anatomy.core.sampling import values_at
from neural_unfolding import api

IS_PAPER = sys.argv[1:] == ["paper"]
METHOD = {"method": "paper", "steps": 600, "pairs": 2000} if IS_PAPER else {}
PAPER_REMOVED = ("R-ICA", "R-MCA", "L-Pcom")


def both(volume, targets, loss, mask=None) -> list[api.Unfolding]:
    plain, with_loss = (api.FitSettings(image_loss=name, **METHOD) for name in ("none", loss))
    return [api.unfold(volume, targets, plain), api.unfold(volume, targets, with_loss, mask=mask)]


def broken(results: list[api.Unfolding]) -> str:
    return " / ".join(str(len(result.broken)) for result in results)


def main() -> None:
    print_heading(["Case", "Curve removed", "Median mm off", "With the loss", "Gain", "Broken"])
    for name in ("cow-01", "cow-06"):
        volume, targets = scan(name), curves(name)
        for removed in (t for t in targets if not IS_PAPER or t.name in PAPER_REMOVED):
            results = both(volume, [t for t in targets if t is not removed], "intensity")
            trees = (cKDTree(result.image.positions.reshape(-1, 3)) for result in results)
            off, on = (float(np.median(tree.query(removed.points)[0])) for tree in trees)
            print_row(name, removed.name, off, on, off / on, broken(results))

    print_heading(["Case", "Curves", "Organ shown, cm2", "With the loss", "Gain", "Broken"])
    for path in sorted(DATA.glob("pancreas-*"))[: 1 if IS_PAPER else None]:
        mask, targets = api.read_mask(path / "mask.nii.gz"), curves(path.name)
        vessels = [target for target in targets if "pancrea" not in target.name]
        for kind, chosen in (("without the organ's own", vessels), ("all", targets)):
            results = both(scan(path.name), chosen, "mask", mask)
            off, on = (
                float((values_at(mask, r.image.positions) > 0.5).sum() * r.image.raster.pixel**2)
                for r in results
            )
            print_row(path.name, kind, off / 100, on / 100, on / off, broken(results))


if __name__ == "__main__":
    main()
