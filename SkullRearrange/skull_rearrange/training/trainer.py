"""Training both networks together, for a set time, from a state that can be saved and resumed."""

import time
from collections import deque

import numpy as np
import torch
from torch.nn import functional

from neural_anatomy.core.volume import bounding_box
from neural_anatomy.progress import Job, Progress
from skull_rearrange.bone.fields import coarse_field
from skull_rearrange.bone.head_frame import COARSE_SHAPE, COARSE_TO_HEAD
from skull_rearrange.completion.chart import OVERSAMPLING
from skull_rearrange.completion.estimate import estimate_lost
from skull_rearrange.completion.model import Model, channels_last, new_networks, place
from skull_rearrange.completion.networks import CompletionNetwork
from skull_rearrange.completion.posterior_fossa import PosteriorFossa
from skull_rearrange.completion.weights import STEM, WEIGHTS_VERSION, widened_stem
from skull_rearrange.training.examples import Example, ExampleMaker
from skull_rearrange.training.fossa_population import fossa_population
from skull_rearrange.training.optimiser import Optimiser
from skull_rearrange.training.pack import Pack

PEAK_RATE = 2e-3
WARM_UP_STEPS = 100
FRESH_EXAMPLES = 2  # a step; each comes back later, mirrored and with its second prior
REPLAY_STEPS = 40
DEFECTS_PER_HELD_OUT = 24
SMALL_DEFECT_VOXELS = 3000  # keeps the loss of a small or absent defect in proportion
WHOLE_HEAD_SHARE = 0.1  # of the CPU's examples: they teach that orbits and foramina are no defects

Box = tuple[slice, ...]  # over batch, channel, z, y and x
EVERYWHERE: Box = (slice(None),)


class Trainer:
    """Trains the completion and rearrangement networks together on synthetic defects."""

    def __init__(self, pack: Pack, device: torch.device) -> None:
        torch.manual_seed(0)
        self.device = device
        self.maker = ExampleMaker(pack, device)
        self.networks = place(new_networks(), device)
        self.optimiser = Optimiser(self.networks)
        self.steps, self.seconds = 0, 0.0
        self.shares = np.where(self.maker.whole, 1.5, 1.0) * self.maker.taught

    def state_dict(self) -> dict:
        """A checkpoint: the networks, the optimiser, and the steps and seconds so far."""
        return {
            "version": WEIGHTS_VERSION,
            "networks": self.networks.state_dict(),
            "optimiser": self.optimiser.state_dict(),
            "clock": (self.steps, self.seconds),
        }

    def load_state_dict(self, state: dict) -> None:
        """Resume from a checkpoint of any released version."""
        if "version" not in state:
            _upgrade(state)
        self.networks.load_state_dict(state["networks"])
        self.optimiser.load_state_dict(state["optimiser"])
        self.steps, self.seconds = state["clock"]

    def train(self, seconds: float) -> Job[None]:
        """Train until the total time, including that of a loaded checkpoint, reaches `seconds`."""
        torch.backends.cudnn.benchmark = True
        replay: deque[list[Example]] = deque()
        while self.seconds < seconds:
            start = time.perf_counter()
            random = np.random.default_rng(self.steps)
            heads = random.choice(
                len(self.shares), FRESH_EXAMPLES, p=self.shares / self.shares.sum()
            )
            fresh = [self.maker.make(head, random) for head in heads]
            # Until the queue is full, the step is filled with the fresh examples' mirror images.
            full = len(replay) > REPLAY_STEPS
            batch = fresh + (replay.popleft() if full else [e.mirrored() for e in fresh])
            if self.device.type == "cuda":
                predictions = list(self._learn(batch, EVERYWHERE, 1))
            else:
                predictions = [
                    self._learn([e], window(e, random), 1 / len(batch))[0] for e in batch
                ]
            replay.append([e.mirrored() for e in map(self.maker.second_pass, fresh, predictions)])
            self.steps += 1
            ramps = self.steps / WARM_UP_STEPS, (1 - self.seconds / seconds) / 0.75, 1
            self.optimiser.step(PEAK_RATE * min(ramps))
            self.seconds += time.perf_counter() - start
            yield Progress(f"Step {self.steps}", self.seconds / seconds)

    def _mixed_precision(self) -> torch.autocast:
        # Without the instructions for it, a processor is far slower in bfloat16.
        native = self.device.type == "cuda" or torch.backends.cpu.get_cpu_capability() == "AVX512"
        return torch.autocast(self.device.type, torch.bfloat16, enabled=native)

    def _rearrange(self, examples: list[Example], predictions: torch.Tensor) -> torch.Tensor:
        upsampled = [
            coarse_field(torch.stack([example.channels[0], prediction])).at(
                self.maker.patch_offsets + example.patch_centre
            )
            for example, prediction in zip(examples, predictions, strict=True)
        ]
        patches = torch.cat([stack(examples, "patch_bone"), torch.stack(upsampled)], 1)
        with self._mixed_precision():
            return self.networks["rearrange"](channels_last(patches))

    def _learn(self, examples: list[Example], box: Box, share: float) -> torch.Tensor:
        """Add to the gradients, and return the lost shares that were found, as (batch, z, y, x)."""
        channels = stack(examples, "channels")
        with self._mixed_precision():
            coarse = self.networks["complete"](channels_last(channels[box]))
        predictions = torch.zeros_like(channels[:, 0])
        predictions[:, None][box] = coarse.detach().sigmoid()
        fine = self._rearrange(examples, predictions)
        lost, weight = stack(examples, "lost")[box], stack(examples, "weight")[box]
        errors = functional.binary_cross_entropy_with_logits(coarse, lost, weight, reduction="none")
        sizes = (lost * weight).flatten(1).sum(1) + SMALL_DEFECT_VOXELS
        fine_error = functional.binary_cross_entropy_with_logits(
            fine, stack(examples, "patch_truth"), stack(examples, "patch_weight")
        )
        (share * ((errors.flatten(1).sum(1) / sizes).mean() + 10 * fine_error)).backward()
        return predictions

    @torch.no_grad()
    def assess(self) -> dict[str, float]:
        """Each stage's Dice and the uncertainty band's scale, on held-out heads if any exist."""
        inputs, overlaps, ratios = self.maker.inputs, [], []
        heads = self.maker.held_out if len(self.maker.held_out) else [0]
        for seed, head in enumerate(np.repeat(heads, DEFECTS_PER_HELD_OUT)):
            example = self.maker.make(head, np.random.default_rng([1, seed]))
            if example.lost.sum() < SMALL_DEFECT_VOXELS / 3:
                continue
            bone, prior = example.channels[0], self.maker.cohort.priors[head]
            estimate = estimate_lost(
                self.networks["complete"], inputs, prior, bone, example.profile
            )
            fine = self._rearrange([example], estimate.lost[None])
            overlaps.append(
                [
                    dice(estimate.lost > 0.5, example.lost > 0.5, example.weight),
                    dice(fine[0, 1] > 0, example.patch_truth[1] > 0.5, example.patch_weight),
                ]
            )
            found, true = (inputs.profile(bone + lost) for lost in (estimate.lost, example.lost[0]))
            lost_rays = (
                functional.avg_pool2d(example.profile.empty[None], OVERSAMPLING) * true.known
            )
            ratios.append(
                ((found.maps - true.maps).abs() / estimate.uncertainty)[0][lost_rays[0] > 0.5]
            )
        coarse_dice, patch_dice = np.mean(overlaps or [[0, 0]], axis=0)
        band_scale = torch.cat([*ratios, torch.tensor([1.64], device=self.device)]).quantile(0.9)
        return {"coarse_dice": coarse_dice, "patch_dice": patch_dice, "band": float(band_scale)}

    def model(self, band_scale: float) -> Model:
        """The trained model, with the uncertainty scale that `assess` returns as "band"."""
        maker = self.maker
        heads = (field.on_grid(COARSE_SHAPE, COARSE_TO_HEAD)[0] for field in maker.smooth)
        fossa = fossa_population(PosteriorFossa(maker.inputs), heads)
        return Model(
            self.networks, maker.inputs.mean_skull, maker.cohort.summary(), fossa, band_scale
        )


def _upgrade(state: dict) -> None:
    """Widen a version 1 checkpoint's stem, and Adam's moments of it."""
    shape = state["networks"][STEM].shape
    for tensors in (state["networks"], *state["optimiser"]["adam"]["state"].values()):
        for name, values in tensors.items():
            if values.shape == shape:
                tensors[name] = channels_last(torch.from_numpy(widened_stem(values.cpu().numpy())))


def window(example: Example, random: np.random.Generator) -> Box:
    """A random crop around the defect, a fifth of the CPU cost, or at times the whole head."""
    lost = (example.lost[0] > 0.05).numpy()
    if not lost.any() or random.random() < WHOLE_HEAD_SHARE:
        return EVERYWHERE
    box = [slice(None), slice(None)]
    for side, size in zip(bounding_box(lost, 4), lost.shape, strict=True):
        length = side.stop - side.start + (side.start - side.stop) % CompletionNetwork.STRIDE
        start = random.integers(max(side.stop - length, 0), min(side.start, size - length) + 1)
        box.append(slice(start, start + length))
    return tuple(box)


def stack(examples: list[Example], name: str) -> torch.Tensor:
    """Stack the named tensor of each example into a batch (batch, channel, z, y, x)."""
    return channels_last(torch.stack([getattr(example, name) for example in examples]))


def dice(found: torch.Tensor, true: torch.Tensor, weight: torch.Tensor) -> float:
    """The weighted Dice coefficient of two bool masks, which is 0 if both are empty."""
    return float(2 * (found * true * weight).sum() / (found * weight + true * weight).sum().add(1))
