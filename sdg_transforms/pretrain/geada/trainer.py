"""Train the generator and the classifier (the paper's augmentor and projector) in turn.

Every process samples parameters for the whole batch and computes the whole loss, but runs the
networks only on its shard. So only batch norm makes the result depend on the number of processes.
"""

import math
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from sdg_transforms._core.imaging import random_affine, resize, zoom
from sdg_transforms._core.tensors import send
from sdg_transforms.checkpoint.config import ClassifierArchitecture
from sdg_transforms.data.dataset import Format
from sdg_transforms.geada import losses
from sdg_transforms.geada.crop.boxes import draw_boxes, draw_patches
from sdg_transforms.geada.crop.saliency import PatchCache, gradient_saliency, patch_probabilities
from sdg_transforms.geada.stylemod import StyleModAugment
from sdg_transforms.pretrain.clusters import with_classes
from sdg_transforms.pretrain.geada.settings import GEADASettings
from sdg_transforms.pretrain.loop import Run, cosine_schedule, optimizer_step
from sdg_transforms.pretrain.networks import Classifier, CustomBackbone, mixes_precision

#: A styled image is penalised if its edges agree less than this with its input's.
_CONTENT_FLOOR = 0.8
#: The fraction of the fit spent on the classifier's learning-rate warm-up.
_WARM_UP = 0.03
Pair = tuple[Tensor, Tensor]


class JointTrainer:
    def __init__(self, run: Run[GEADASettings], custom: CustomBackbone | None) -> None:
        self.settings, self.processes, self.display = run.settings, run.processes, run.display
        settings, form = run.settings, Format(run.settings.size)
        self.samples = with_classes(run.samples, form, run.display.track)
        self.rows, self.held_out = self.samples.split(500)
        self.generator = StyleModAugment.build_network(settings.generator_architecture())
        shared = settings.model_dump(include={"backbone", "size"})
        shared |= {"classes": self.samples.classes, "temperature": settings.sup_temperature}
        architecture = ClassifierArchitecture(**shared)
        classifier = Classifier(architecture, settings.pretrained and not run.saved, custom)
        if custom and run.processes.size > 1:  # Each process built the module under its own seed.
            states = run.processes.gather_objects([classifier.cpu().state_dict()])
            classifier.load_state_dict(states[0])
        classifier.mixed = mixes_precision(settings.mixed_precision, run.device)
        self.classifier = classifier
        self.networks = nn.ModuleList([self.generator, classifier]).to(run.device)
        if classifier.channels_last:
            classifier.to(memory_format=torch.channels_last)
        self.loader = run.loader(partial(self.samples.batch, form=form))
        self.loader.hold(len(self.samples))
        self.cache = PatchCache(len(self.samples), settings.crop_grid**2, settings.crop_refresh)

        body = [x for name, x in classifier.named_parameters() if not name.startswith("head.")]
        groups: list[dict[str, Any]] = [
            {"params": body, "lr": settings.learning_rate, "weight_decay": settings.weight_decay},
            {"params": classifier.head.parameters(), "lr": settings.head_learning_rate},
        ]
        adam, sgd, rate = torch.optim.Adam, torch.optim.SGD, settings.generator_learning_rate
        use_adam = settings.optimizer == "adam"
        self.optimisers = {
            "generator": adam(self.generator.parameters(), rate),
            "classifier": adam(groups, fused=True) if use_adam else sgd(groups, momentum=0.9),
        }

    def state(self) -> dict[str, Any]:
        states = {name: x.state_dict() for name, x in self.optimisers.items()}
        return states | {"networks": self.networks.state_dict(), "cache": vars(self.cache)}

    def restore(self, state: dict[str, Any]) -> None:
        self.networks.load_state_dict(state["networks"])
        vars(self.cache).update(state["cache"])
        for name, optimiser in self.optimisers.items():
            optimiser.load_state_dict(state[name])

    def stream(self, batches: Sequence[Tensor]) -> Iterator[Pair]:
        for indices, images in zip(batches, self.loader.stream(batches), strict=True):
            yield images, send(self.samples.labels[indices], images.device)

    def _copies(self, images: Tensor, count: int, rows: slice, affine: bool = False) -> Pair:
        """Repeat each of `images[rows]` `count` times, and draw a style's code for each copy."""
        copies = images.repeat_interleave(count, dim=0)
        copies = random_affine(copies) if affine else copies
        first, last, _ = rows.indices(len(images))
        own = slice(first * count, last * count)
        return copies[own], self.generator.draw(copies)[own]

    @torch.no_grad()
    def styled(self, images: Tensor, count: int, rows: slice = slice(None)) -> Tensor:
        """Make `count` randomly styled copies (n, count, 3, H, W) of each of `images[rows]`."""
        return self.generator(*self._copies(images, count, rows)).unflatten(0, (-1, count))

    def saliency(self, images: Tensor, labels: Tensor, count: int) -> Tensor:
        rows = self.processes.shard(len(images))
        own = gradient_saliency(self.classifier, self.styled(images, count, rows), labels[rows])
        return self.processes.all_gather(own, len(images))

    def train_epoch(self, epoch: int) -> None:
        settings, processes = self.settings, self.processes
        count = math.ceil(len(self.rows) / settings.batch_size)
        batches = self.rows[torch.randperm(len(self.rows))].tensor_split(count)
        total = settings.epochs * count
        schedule = cosine_schedule(self.optimisers["classifier"], total, _WARM_UP, epoch * count)

        def update(network: str, loss: Tensor, clip: float) -> None:
            what = f"the {network}, in epoch {epoch + 1}, step {step + 1},"
            optimizer_step(loss, self.optimisers[network], clip, what, processes)

        steps = self.display.track(range(count), f"Epoch {epoch + 1}")
        for step, (images, labels) in zip(steps, self.stream(batches), strict=True):
            if settings.train_generator:
                self.classifier.eval()
                loss = self._generator_loss(images[: settings.generator_batch])
                update("generator", loss, settings.generator_clip)
            # An untrained classifier's saliency is meaningless, so the first crops are uniform.
            guided = epoch > 0 or step >= settings.crop_warm_up * total
            views = self._training_views(epoch if guided else None, batches[step], images, labels)
            embeddings = processes.all_gather(self.classifier.train().embed(views), len(images))
            update("classifier", self._classifier_loss(embeddings, labels), 100.0)
            schedule.step()
        processes.average(self.classifier.buffers())

    def _generator_loss(self, images: Tensor) -> Tensor:
        settings, count = self.settings, len(images)
        rows, gather = self.processes.shard(count), partial(self.processes.all_gather, count=count)
        images = random_affine(images) if settings.affine else images
        rendered = self.generator.render(*self._copies(images, settings.views, rows))
        styled, raw = (x.unflatten(0, (-1, settings.views)) for x in rendered)
        with torch.no_grad():
            anchors = gather(self.classifier.embed(images[rows]))
        views = gather(self.classifier.embed(styled))
        spreading = settings.adv_weight, settings.adv_temperature
        loss = losses.advcon_loss(anchors, views, settings.gamma, *spreading, settings.pooled)
        # Score each channel separately, or one sharp channel would hide blank ones.
        channels = raw.flatten(1, 3)[:, :, None]
        agreement = losses.edge_agreement(resize(images[rows], raw.shape[-2:]), channels)
        lost = (_CONTENT_FLOOR - gather(agreement)).relu().mean()
        return loss / count + settings.content_weight * lost

    @torch.no_grad()
    def _training_views(
        self, epoch: int | None, indices: Tensor, images: Tensor, labels: Tensor
    ) -> Tensor:
        """Make the classifier's augmented inputs (n, copies, 3, H, W) for this process's n images.

        Crops follow saliency maps that are cached by `indices`, or are uniform if `epoch` is None.
        With `clean_view`, a copy that is neither styled nor cropped comes first.
        """
        settings, rows = self.settings, self.processes.shard(len(images))
        views = self.generator(*self._copies(images, settings.views, rows, settings.affine))
        if settings.crop:
            chances = torch.ones(len(indices), settings.crop_grid**2)
            if epoch is not None:
                chances = self.cache.get(indices, epoch, partial(self._chances, images, labels))
            patches, scale = draw_patches(chances, settings.views), (settings.crop_min_scale, 1.0)
            boxes = draw_boxes(patches, settings.crop_grid, 1.0, scale, (3 / 4, 4 / 3))
            views = zoom(views, boxes[rows].flatten(0, 1))
        views = views.unflatten(0, (-1, settings.views))
        if not settings.clean_view:
            return views
        plain = random_affine(images) if settings.affine else images
        return torch.cat([plain[rows, None], views], dim=1)

    def _chances(self, images: Tensor, labels: Tensor, stale: Tensor) -> Tensor:
        settings = self.settings
        saliency = self.saliency(images[stale], labels[stale], settings.views)
        sharpness = settings.crop_quantile, settings.crop_temperature, settings.crop_relative
        return patch_probabilities(saliency, settings.crop_grid, *sharpness)

    def _classifier_loss(self, embeddings: Tensor, labels: Tensor) -> Tensor:
        head, temperature = self.classifier.head, self.settings.sup_temperature
        if self.settings.loss == "supcent":
            weight = self.settings.sup_weight
            return losses.supcent_loss(embeddings, labels, head.centroids, weight, temperature)
        contrastive = self.settings.loss != "cross-entropy"
        # SupCon has no classification head, so train one on detached embeddings.
        logits = head(embeddings.detach() if contrastive else embeddings) / temperature
        loss = F.cross_entropy(logits.mT, labels[:, None].expand(logits.shape[:2]))
        if self.settings.loss == "instance":  # Each image is its own class, as in SimCLR.
            labels = torch.arange(len(labels), device=labels.device)
        return loss + losses.supcon_loss(embeddings, labels, temperature) if contrastive else loss

    @torch.no_grad()
    def evaluate(self) -> dict[str, float]:
        """Measure held-out images and their views. Only `view_accuracy` includes drawings."""
        settings, embed, head = self.settings, self.classifier.eval().embed, self.classifier.head
        no_drawings = {"drawings": 0.0} if settings.design == "light" else {"drawn": False}
        count, batches = max(settings.views, 2), []
        for images, labels in self.stream(self.held_out.split(settings.batch_size)):
            anchors, copies = embed(images), self._copies(images, count, slice(None))
            paintings = embed(self.generator(*copies, **no_drawings).unflatten(0, (-1, count)))
            views = embed(self.styled(images, count)) if settings.drawings else paintings
            logits = head(anchors) / settings.sup_temperature
            columns = {
                "cosine": (anchors[:, None] * paintings).sum(2).mean(1),
                "diversity": 1 - losses.view_similarities(anchors, paintings).mean(1),
                "view_accuracy": (head(views).argmax(2) == labels[:, None]).float().mean(1),
                "painting_accuracy": (head(paintings).argmax(2) == labels[:, None]).float().mean(1),
                "accuracy": (logits.argmax(1) == labels).float(),
                "loss": F.cross_entropy(logits, labels, reduction="none"),
            }
            batches.append(torch.stack(list(columns.values()), dim=1))
        return dict(zip(columns, torch.cat(batches).mean(0).tolist(), strict=True))
