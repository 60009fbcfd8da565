"""Train the generator and the classifier (the paper's augmentor and projector) in turn.

Every process samples parameters for the whole batch and computes the whole loss, but runs the
networks only on its shard. So only batch norm makes the result depend on the number of processes.
"""

import math
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from sdg_transforms._core.devices import send
from sdg_transforms._core.imaging import random_affine, resize, zoom
from sdg_transforms.data.dataset import SampleSet
from sdg_transforms.geada.crop.boxes import draw_boxes, draw_patches
from sdg_transforms.geada.crop.saliency import PatchCache, gradient_saliency, patch_probabilities
from sdg_transforms.geada.generator import StyleGenerator
from sdg_transforms.geada.light.generator import LightGenerator
from sdg_transforms.geada.losses import (
    advcon_loss,
    edge_agreement,
    supcent_loss,
    supcon_loss,
    view_similarities,
)
from sdg_transforms.pretrain.backbones import mixes_precision
from sdg_transforms.pretrain.batches import BatchLoader
from sdg_transforms.pretrain.geada.classifier import Classifier
from sdg_transforms.pretrain.geada.settings import GEADASettings
from sdg_transforms.pretrain.optimisation import cosine_schedule, optimizer_step
from sdg_transforms.pretrain.processes import ProcessGroup
from sdg_transforms.pretrain.resuming import State

#: A styled image is penalised if its edges agree less than this with its input's.
_CONTENT_FLOOR = 0.8
#: The fraction of the fit spent on the classifier's learning-rate warm-up.
_WARM_UP = 0.03


class JointTrainer:
    def __init__(
        self,
        generator: StyleGenerator | LightGenerator,
        classifier: Classifier,
        samples: SampleSet,
        loader: BatchLoader,
        settings: GEADASettings,
        processes: ProcessGroup,
    ) -> None:
        device = processes.device
        classifier.mixed = mixes_precision(settings.mixed_precision, device)
        self.generator = generator.to(device)
        self.classifier = classifier.to(device)
        if classifier.channels_last:
            classifier.to(memory_format=torch.channels_last)
        self.networks = nn.ModuleList([generator, classifier])
        self.samples, self.settings, self.loader, self.processes = (
            samples,
            settings,
            loader,
            processes,
        )
        self.cache = PatchCache(len(samples), settings.crop_grid**2, settings.crop_refresh)
        groups: list[dict[str, Any]] = [
            {
                "params": [
                    weight
                    for name, weight in classifier.named_parameters()
                    if weight.requires_grad and not name.startswith("head.")
                ],
                "lr": settings.learning_rate,
                "weight_decay": settings.weight_decay,
            },
            {"params": classifier.head.parameters(), "lr": settings.head_learning_rate},
        ]
        self.optimisers = {
            "generator": torch.optim.Adam(generator.parameters(), settings.generator_learning_rate),
            "classifier": (
                torch.optim.Adam(groups, fused=True)
                if settings.optimizer == "adam"
                else torch.optim.SGD(groups, momentum=0.9)
            ),
        }

    def state(self) -> State:
        states = {name: x.state_dict() for name, x in self.optimisers.items()}
        return states | {"networks": self.networks.state_dict(), "cache": vars(self.cache)}

    def restore(self, state: State) -> None:
        self.networks.load_state_dict(state["networks"])
        vars(self.cache).update(state["cache"])
        for name, optimiser in self.optimisers.items():
            optimiser.load_state_dict(state[name])

    def stream(self, batches: Sequence[Tensor]) -> Iterator[tuple[Tensor, Tensor]]:
        """Yield the images and labels for each batch of indices."""
        for indices, images in zip(batches, self.loader.stream(batches), strict=True):
            yield images, send(self.samples.labels[indices], images.device)

    @torch.no_grad()
    def styled(
        self, images: Tensor, count: int, drawn: bool = True, rows: slice = slice(None)
    ) -> Tensor:
        """Make `count` randomly styled copies of each of the n images in `images[rows]`."""
        copies, code = (x[rows].flatten(0, 1) for x in self._copies(images, count))
        light = isinstance(self.generator, LightGenerator)
        plain = {"drawings": 0.0} if light else {"drawn": False}
        return self.generator(copies, code, **({} if drawn else plain)).unflatten(0, (-1, count))

    def saliency(self, images: Tensor, labels: Tensor, count: int) -> Tensor:
        rows = self.processes.shard(len(images))
        views = self.styled(images, count, rows=rows)
        return self.processes.all_gather(
            gradient_saliency(self.classifier, views, labels[rows]), len(images)
        )

    def train_epoch(self, epoch: int, batches: Sequence[Tensor], steps: Iterable[int]) -> None:
        settings, processes = self.settings, self.processes
        total, done = settings.epochs * len(batches), epoch * len(batches)
        schedule = cosine_schedule(self.optimisers["classifier"], total, _WARM_UP, done)
        for step, (images, labels) in zip(steps, self.stream(batches), strict=True):
            where = f"in epoch {epoch + 1}, step {step + 1},"
            if settings.train_generator:
                with _frozen(self.classifier.eval()):
                    optimizer_step(
                        self._generator_loss(images[: settings.generator_batch]),
                        self.optimisers["generator"],
                        settings.generator_clip or math.inf,
                        f"the generator, {where}",
                        processes,
                    )
            # An untrained classifier's saliency is meaningless, so the first crops are uniform.
            guided = epoch > 0 or step >= settings.crop_warm_up * total
            views = self._training_views(epoch if guided else None, batches[step], images, labels)
            self.classifier.train()
            loss = self._classifier_loss(
                processes.all_gather(self.classifier.embed(views), len(images)), labels
            )
            optimizer_step(
                loss, self.optimisers["classifier"], 100.0, f"the classifier, {where}", processes
            )
            schedule.step()
        processes.average(self.classifier.buffers())

    @torch.no_grad()
    def evaluate(self, indices: Tensor) -> dict[str, float]:
        """Measure held-out images and their views. Only `view_accuracy` includes drawings."""
        self.classifier.eval()
        rows = []
        for images, labels in self.stream(indices.split(self.settings.batch_size)):
            anchors = self.classifier.embed(images)
            count = max(self.settings.views, 2)
            views = self.classifier.embed(self.styled(images, count, drawn=False))
            given = (
                self.classifier.embed(self.styled(images, count))
                if self.settings.drawings
                else views
            )
            logits = self.classifier.head(anchors) / self.settings.sup_temperature
            columns = [
                (anchors[:, None] * views).sum(2).mean(1),
                1 - view_similarities(anchors, views).mean(1),
                *(
                    (self.classifier.head(x).argmax(2) == labels[:, None]).float().mean(1)
                    for x in (given, views)
                ),
                (logits.argmax(1) == labels).float(),
                F.cross_entropy(logits, labels, reduction="none"),
            ]
            rows.append(torch.stack(columns, dim=1))
        names = ("cosine", "diversity", "view_accuracy", "painting_accuracy", "accuracy", "loss")
        return dict(zip(names, torch.cat(rows).mean(0).tolist(), strict=True))

    def _copies(self, images: Tensor, count: int, affine: bool = False) -> tuple[Tensor, Tensor]:
        """Repeat each image `count` times, and draw the generator's random input for each copy."""
        copies = images.repeat_interleave(count, dim=0)
        copies = random_affine(copies) if affine else copies
        codes = self.generator.draw(copies)
        return copies.unflatten(0, (-1, count)), codes.unflatten(0, (-1, count))

    @torch.no_grad()
    def _training_views(
        self, epoch: int | None, indices: Tensor, images: Tensor, labels: Tensor
    ) -> Tensor:
        """Make the classifier's augmented inputs (n, copies, 3, H, W) for this process's n images.

        With the `crop` setting, crops follow saliency maps that are cached by the sample `indices`
        and refreshed by `epoch`. If `epoch` is None, they are placed uniformly. With `clean_view`,
        an extra copy that is neither styled nor cropped comes first.
        """
        settings, rows = self.settings, self.processes.shard(len(images))
        copies = self._copies(images, settings.views, settings.affine)
        views = self.generator(*(x[rows].flatten(0, 1) for x in copies))
        if settings.crop:
            patches = draw_patches(
                self._probabilities(epoch, indices, images, labels), settings.views
            )
            scale = (settings.crop_min_scale, 1.0)
            boxes = draw_boxes(patches, settings.crop_grid, 1.0, scale, (3 / 4, 4 / 3))
            views = zoom(views, boxes[rows].flatten(0, 1))
        if not settings.clean_view:
            return views.unflatten(0, (-1, settings.views))
        plain = random_affine(images) if settings.affine else images
        return torch.cat([plain[rows, None], views.unflatten(0, (-1, settings.views))], dim=1)

    def _generator_loss(self, images: Tensor) -> Tensor:
        settings, count = self.settings, len(images)
        rows = self.processes.shard(count)
        images = random_affine(images) if settings.affine else images
        rendered = self.generator.render(
            *(x[rows].flatten(0, 1) for x in self._copies(images, settings.views))
        )
        styled, raw = (x.unflatten(0, (-1, settings.views)) for x in rendered)
        anchors, views = (
            self.processes.all_gather(self.classifier.embed(x), count)
            for x in (images[rows], styled)
        )
        loss = advcon_loss(
            anchors,
            views,
            settings.gamma,
            settings.adv_weight,
            settings.adv_temperature,
            settings.pooled,
        )
        # Score each channel separately, or one sharp channel would hide blank ones.
        channels = raw.flatten(1, 3)[:, :, None]
        agreement = edge_agreement(resize(images[rows], raw.shape[-2:]), channels)
        lost = (_CONTENT_FLOOR - self.processes.all_gather(agreement, count)).relu().mean()
        return loss / count + settings.content_weight * lost

    def _classifier_loss(self, embeddings: Tensor, labels: Tensor) -> Tensor:
        head, temperature = self.classifier.head, self.settings.sup_temperature
        if self.settings.loss == "supcent":
            weight = self.settings.sup_weight
            return supcent_loss(embeddings, labels, head.centroids, weight, temperature)
        contrastive = self.settings.loss != "cross-entropy"
        # SupCon has no classification head, so train one on detached embeddings.
        logits = head(embeddings.detach() if contrastive else embeddings) / temperature
        loss = F.cross_entropy(logits.mT, labels[:, None].expand(logits.shape[:2]))
        if self.settings.loss == "instance":  # Each image is its own class, as in SimCLR.
            labels = torch.arange(len(labels), device=labels.device)
        return loss + supcon_loss(embeddings, labels, temperature) if contrastive else loss

    def _probabilities(
        self, epoch: int | None, indices: Tensor, images: Tensor, labels: Tensor
    ) -> Tensor:
        settings = self.settings
        if epoch is None:
            return torch.ones(len(indices), settings.crop_grid**2)

        def compute(stale: Tensor) -> Tensor:
            saliency = self.saliency(images[stale], labels[stale], settings.views)
            return patch_probabilities(
                saliency,
                settings.crop_grid,
                settings.crop_quantile,
                settings.crop_temperature,
                settings.crop_relative,
            )

        return self.cache.get(indices, epoch, compute)


@contextmanager
def _frozen(model: nn.Module) -> Iterator[None]:
    """Disable the model's gradients inside the block. Weights that the user froze stay frozen."""
    trainable = [weight for weight in model.parameters() if weight.requires_grad]
    for weight in trainable:
        weight.requires_grad_(False)
    try:
        yield
    finally:
        for weight in trainable:
            weight.requires_grad_(True)
