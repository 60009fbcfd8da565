"""The alternating steps of the augmentor and the projector."""

import math
from collections.abc import Iterable
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from sdg_transforms.data.samples import Samples
from sdg_transforms.nn.attribution import PatchCache, gradient_saliency, patch_probabilities
from sdg_transforms.nn.boxes import draw_boxes, draw_patches, random_affine, zoom
from sdg_transforms.nn.generator import StyleGenerator
from sdg_transforms.nn.losses import (
    advcon_loss,
    edge_agreement,
    supcent_loss,
    supcon_loss,
    view_similarities,
)
from sdg_transforms.nn.resizing import resize
from sdg_transforms.pretrain.geada.classifier import Classifier
from sdg_transforms.pretrain.geada.settings import GEADASettings
from sdg_transforms.pretrain.runtime import descend

#: Paintings whose edges agree less than this with their input's are penalised.
_CONTENT_FLOOR = 0.8


class JointTrainer:
    def __init__(
        self,
        generator: StyleGenerator,
        classifier: Classifier,
        samples: Samples,
        settings: GEADASettings,
        device: torch.device,
    ) -> None:
        self.generator = generator.to(device)
        self.classifier = classifier.to(device).to(memory_format=torch.channels_last)
        self.samples = samples
        self.settings = settings
        self.device = device
        self.cache = PatchCache(len(samples), settings.crop_grid**2, settings.crop_refresh)
        groups: list[dict[str, Any]] = [
            {"params": classifier.backbone.parameters(), "weight_decay": settings.weight_decay},
            {"params": classifier.head.parameters()},
        ]
        self.optimisers = {
            "generator": torch.optim.Adam(generator.parameters(), settings.generator_learning_rate),
            "classifier": (
                torch.optim.Adam(groups, fused=True)
                if settings.optimizer == "adam"
                else torch.optim.SGD(groups, momentum=0.9)
            ),
        }

    def load(self, indices: Tensor) -> tuple[Tensor, Tensor]:
        images = self.samples.images(indices, self.settings.size)
        return images.to(self.device), self.samples.labels[indices].to(self.device)

    def styled(
        self, images: Tensor, affine: bool = False, count: int | None = None, drawn: bool = True
    ) -> Tensor:
        """M views of each image: (N, 3, H, W) → (N, M, 3, H, W)."""
        copies = images.repeat_interleave(count or self.settings.views, dim=0)
        views = self.generator(random_affine(copies) if affine else copies, drawn=drawn)
        return views.unflatten(0, (len(images), -1))

    def saliency(self, images: Tensor, labels: Tensor, count: int | None = None) -> Tensor:
        with torch.no_grad():
            views = self.styled(images, count=count)
        return gradient_saliency(self.classifier, views, labels)

    def train_epoch(self, epoch: int, batches: Iterable[Tensor], steps: int) -> None:
        settings = self.settings
        for step, indices in enumerate(batches):
            self._schedule((epoch * steps + step + 0.5) / (settings.epochs * steps))
            images, labels = self.load(indices)
            where = f"in epoch {epoch + 1}, step {step + 1},"
            if settings.train_generator:
                self.classifier.eval().requires_grad_(False)
                loss = self._generator_loss(images[: settings.generator_batch])
                descend(loss, self.optimisers["generator"], 1.0, f"the generator, {where}")
            with torch.no_grad():
                views = self.styled(images, settings.affine)
                if settings.crop:
                    views = self._crop(views, self._probabilities(epoch, indices, images, labels))
                plain = random_affine(images) if settings.affine else images
            self.classifier.train().requires_grad_(True)
            embeddings = self.classifier.embed(torch.cat([plain[:, None], views], dim=1))
            loss = self._classifier_loss(embeddings, labels)
            descend(loss, self.optimisers["classifier"], 100.0, f"the classifier, {where}")

    @torch.no_grad()
    def evaluate(self, indices: Tensor) -> dict[str, float]:
        """Held-out figures. `diversity` is 1 − the mean uᵀu: 0 if a sample's views all agree."""
        self.classifier.eval()
        rows = []
        for chunk in indices.split(self.settings.batch_size):
            images, labels = self.load(chunk)
            anchors = self.classifier.embed(images)
            count = max(self.settings.views, 2)
            views = self.classifier.embed(self.styled(images, count=count, drawn=False))
            logits = self.classifier.head(anchors) / self.settings.sup_temperature
            columns = [
                (anchors[:, None] * views).sum(2).mean(1),
                1 - view_similarities(anchors, views).mean(1),
                (self.classifier.head(views).argmax(2) == labels[:, None]).float().mean(1),
                (logits.argmax(1) == labels).float(),
                F.cross_entropy(logits, labels, reduction="none"),
            ]
            rows.append(torch.stack(columns, dim=1))
        names = ("cosine", "diversity", "view_accuracy", "accuracy", "loss")
        return dict(zip(names, torch.cat(rows).mean(0).tolist(), strict=True))

    def _schedule(self, progress: float) -> None:
        """The projector warms up over 3% of the fit, and decays along a cosine."""
        factor = min(progress / 0.03, 1) * (1 + math.cos(math.pi * progress)) / 2
        backbone, head = self.optimisers["classifier"].param_groups
        backbone["lr"] = factor * self.settings.learning_rate
        head["lr"] = factor * self.settings.head_learning_rate

    def _generator_loss(self, images: Tensor) -> Tensor:
        settings = self.settings
        images = random_affine(images) if settings.affine else images
        copies = images.repeat_interleave(settings.views, dim=0)
        rendered = self.generator.render(copies)
        styled, painted = (x.unflatten(0, (len(images), -1)) for x in rendered)
        anchors, views = self.classifier.embed(images), self.classifier.embed(styled)
        loss = advcon_loss(
            anchors,
            views,
            settings.gamma,
            settings.adv_weight,
            settings.adv_temperature,
            settings.pooled,
        )
        # Each channel is judged alone, or one sharp channel would excuse blank ones.
        channels = painted.flatten(1, 3)[:, :, None]
        agreement = edge_agreement(resize(images, painted.shape[-2:]), channels)
        lost = (_CONTENT_FLOOR - agreement).relu().mean()
        return loss / len(images) + settings.content_weight * lost

    def _classifier_loss(self, embeddings: Tensor, labels: Tensor) -> Tensor:
        head, temperature = self.classifier.head, self.settings.sup_temperature
        if self.settings.loss == "supcent":
            weight = self.settings.sup_weight
            return supcent_loss(embeddings, labels, head.centroids, weight, temperature)
        contrastive = self.settings.loss == "supcon"
        # SupCon has no head, so one is trained beside it, on embeddings that it cannot move.
        logits = head(embeddings.detach() if contrastive else embeddings) / temperature
        loss = F.cross_entropy(logits.mT, labels[:, None].expand(logits.shape[:2]))
        return loss + supcon_loss(embeddings, labels, temperature) if contrastive else loss

    def _probabilities(self, epoch: int, indices: Tensor, images: Tensor, labels: Tensor) -> Tensor:
        settings = self.settings
        if epoch == 0:  # An untrained head has nothing to explain.
            return torch.ones(len(indices), settings.crop_grid**2)

        def compute(stale: Tensor) -> Tensor:
            saliency = self.saliency(images[stale], labels[stale])
            return patch_probabilities(
                saliency, settings.crop_grid, settings.crop_quantile, settings.crop_temperature
            )

        return self.cache.get(indices, epoch, compute)

    def _crop(self, views: Tensor, probabilities: Tensor) -> Tensor:
        patches = draw_patches(probabilities, views.shape[1])
        scale = (self.settings.crop_min_scale, 1.0)
        boxes = draw_boxes(patches, self.settings.crop_grid, 1.0, scale, (3 / 4, 4 / 3))
        return zoom(views.flatten(0, 1), boxes.flatten(0, 1)).view_as(views)
