"""GEADA's frozen style generator as a transform."""

from collections.abc import Sequence

import torch
from torch import Tensor

from sdg_transforms._core.options import PerChannel, number
from sdg_transforms.checkpoint.config import StyleModArchitecture
from sdg_transforms.nn.ops.strips import Plan
from sdg_transforms.nn.ops.transfers import send
from sdg_transforms.nn.stylemod.generator import Request, StyleGenerator
from sdg_transforms.samples.call import Call
from sdg_transforms.samples.kinds.base import Batch
from sdg_transforms.transforms.appearance import AppearanceTransform
from sdg_transforms.transforms.base import Keys, Params, ValueRange
from sdg_transforms.transforms.weights import Weights


class StyleModAugment(AppearanceTransform):
    """Repaints each image in its own random style. Get one from `from_pretrained` or a fit.

    Args:
        p: The probability that a sample is transformed.
        strength: Scales the blend from the input to its styled view.
        mean, std: Those of a `Normalize` that comes before this transform.
        keys, masks: The dict keys or positions of the samples, and of their masks.
        value_range: (low, high), or "auto" for each sample's own, where it is not the dtype's.
        spatial_dims: 3 for volumes.
        keep_zeros: Leave every value that is exactly zero in the input at zero.
        drawings: The share of views that become drawings. Labelled images and volumes get none.
        inversion: The share of paintings whose tones are inverted.
    """

    kind = "stylemod"
    drawings: float | None = None
    inversion: float | None = None

    def __init__(
        self,
        *,
        weights: Weights[StyleModArchitecture] | None = None,
        p: float = 1.0,
        strength: float = 1.0,
        mean: PerChannel | None = None,
        std: PerChannel | None = None,
        keys: Keys | None = None,
        masks: Keys | None = None,
        value_range: ValueRange | None = None,
        spatial_dims: int = 2,
        drawings: float | None = None,
        inversion: float | None = None,
        keep_zeros: bool = False,
    ) -> None:
        super().__init__(weights, p, strength, mean, std, keys, masks, value_range, spatial_dims)
        self.keep_zeros = bool(keep_zeros)
        self.drawings = None if drawings is None else number("drawings", drawings, 0, 1)
        self.inversion = None if inversion is None else number("inversion", inversion, 0, 1)
        architecture = self.weights.architecture
        if not architecture.regions and architecture.subject == "none":
            # One painting takes half the memory of two.
            self._chunk *= 2

    @staticmethod
    def build_network(architecture: StyleModArchitecture) -> StyleGenerator:
        return StyleGenerator(**{name: x for name, x in architecture if name != "kind"})

    def _draw(self, count: int) -> dict[str, Tensor]:
        length = self.weights.on(torch.device("cpu")).code_length(self.drawings)
        return {"code": torch.randn(count, length, dtype=torch.float32)}

    def _context(self, call: Call, count: int) -> Params:
        return {"labelled": torch.ones(count, dtype=torch.bool)} if call.has_labels() else {}

    def _computed(self, batch: Batch, samples: Tensor, params: Params) -> Tensor:
        def plan(shape: Sequence[int], slices: int) -> Plan:
            def for_each_frame(rows: Tensor) -> Tensor:
                rows = send(rows, samples.device)
                frames = shape[0] // len(rows)
                return rows.repeat_interleave(frames, dim=0) if frames > 1 else rows

            labelled = "labelled" in params
            # A drawing is a picture in grey or colour, and would wipe out other channels.
            drawn = self.spatial_dims == 2 and samples.shape[2] in (1, 3)
            request = Request(self.strength, self.drawings, self.inversion, labelled, slices, drawn)
            return self.weights.on(samples.device).plan(
                shape, for_each_frame(params["code"]), request
            )

        return batch.map(plan, samples)
