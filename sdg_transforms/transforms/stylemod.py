"""GEADA's frozen style generator as a transform."""

import torch
from torch import Tensor

from sdg_transforms._core.options import PerChannel
from sdg_transforms.checkpoint.config import StyleModArchitecture
from sdg_transforms.nn.stylemod.generator import StyleGenerator
from sdg_transforms.transforms.appearance import AppearanceTransform
from sdg_transforms.transforms.weights import Weights


class StyleModAugment(AppearanceTransform):
    """Repaints each image in its own random style. Get one from `from_pretrained` or `fit_geada`.

    Args:
        p: The probability that a sample is transformed.
        strength: Scales the blend from the input to its styled view.
        mean, std: Those of a `Normalize` that comes before this transform.
    """

    kind = "stylemod"

    def __init__(
        self,
        *,
        weights: Weights[StyleModArchitecture] | None = None,
        p: float = 1.0,
        strength: float = 1.0,
        mean: PerChannel | None = None,
        std: PerChannel | None = None,
    ) -> None:
        super().__init__(weights, p, strength, mean, std)
        self._code_size: int = self.weights.on(torch.device("cpu")).code_size
        if not self.weights.architecture.regions:  # One painting takes half the memory of two.
            self._chunk *= 2

    @staticmethod
    def build_network(architecture: StyleModArchitecture) -> StyleGenerator:
        return StyleGenerator(**{name: x for name, x in architecture if name != "kind"})

    def _draw(self, count: int) -> dict[str, Tensor]:
        return {"code": torch.randn(count, self._code_size, dtype=torch.float32)}

    def _augment(self, samples: Tensor, params: dict[str, Tensor]) -> Tensor:
        code = params["code"].to(samples.device, non_blocking=True)
        code = code[:, None].expand(-1, samples.shape[1], -1).flatten(0, 1)
        views = self.weights.on(samples.device)(samples.flatten(0, 1), code, self.strength)
        return views.reshape(samples.shape)
