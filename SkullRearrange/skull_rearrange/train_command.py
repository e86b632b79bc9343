"""The `skull-rearrange-train` command."""

import argparse
import sys
from collections.abc import Sequence
from pathlib import Path

from neural_anatomy.command import (
    SUCCESS,
    Parser,
    add_settings,
    run_command,
    run_with_bar,
    settings_from,
)
from skull_rearrange.settings import TrainSettings


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command on `argv`, or on the process's own arguments, and return its exit status."""
    parser = Parser(
        prog="skull-rearrange-train",
        description="Train the shape prior and both networks. Run it again to resume.",
    )
    parser.add_argument(
        "skulls", nargs="+", type=Path, help="folders of skull masks, or one packed .npz"
    )
    parser.add_argument("-o", "--output", type=Path, required=True, help="the run's folder")
    parser.add_argument("--pack-only", action="store_true", help="stop after writing pack.npz")
    parser.add_argument("--start-from", type=Path, metavar="WEIGHTS", help="weights to go on from")
    add_settings(parser, TrainSettings)
    return run_command(parser, train, argv)


def train(arguments: argparse.Namespace) -> int:
    """Pack the skulls unless that is done, and train on them."""
    settings, folder = settings_from(arguments, TrainSettings), arguments.output
    from skull_rearrange.files.training_run import train_in_folder, write_whole

    is_packed = arguments.skulls[0].suffix == ".npz"
    pack = arguments.skulls[0] if is_packed else folder / "pack.npz"
    if not is_packed and pack.exists():
        print(f"Using the skulls already packed in {pack}")
    elif not is_packed:
        from skull_rearrange.files.training_set import pack_folders

        write_whole(pack, run_with_bar(pack_folders(arguments.skulls)).save)
    if not arguments.pack_only:
        figures = run_with_bar(train_in_folder(pack, folder, settings, arguments.start_from))
        print(f"{folder / 'weights.npz'}:", *(f"{k} {v:.5g}" for k, v in figures.items()))
    return SUCCESS


if __name__ == "__main__":
    sys.exit(main())
