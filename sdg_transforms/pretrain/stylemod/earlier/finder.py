"""Load or distil a subject finder, and make an `XCrop` of it."""

import copy
from functools import partial

import torch
from torch import nn

from sdg_transforms.checkpoint.config import Origin, XCropArchitecture
from sdg_transforms.data.dataset import SampleSet
from sdg_transforms.nn.stylemod.earlier.finder import THUMBNAIL, SubjectFinder
from sdg_transforms.nn.xcrop.scorer import SubjectScorer
from sdg_transforms.pretrain.stylemod.earlier.distil import TeacherTargets, distil_finder
from sdg_transforms.pretrain.stylemod.earlier.teacher import TEACHER_SIDE, Teacher
from sdg_transforms.pretrain.stylemod.settings import StyleModSettings
from sdg_transforms.samples.kinds.base import Format
from sdg_transforms.training.batches import BatchLoader
from sdg_transforms.training.progress import Progress
from sdg_transforms.transforms.weights import Weights
from sdg_transforms.transforms.xcrop import XCrop

#: The teacher labels no more images than this, since their features are kept in memory.
_MOST_PHOTOS = 10_000
_CROP = XCropArchitecture(
    width=16, thumbnail=THUMBNAIL, grid=8, quantile=0.75, temperature=0.5, subject=True
)


def stored_finder(source: str) -> tuple[SubjectFinder, Origin]:
    crop = XCrop.from_pretrained(source)
    if not isinstance(scorer := crop.weights.network, SubjectScorer):
        raise ValueError(f'{source} holds no subject finder. Set finder to "photos" or "distil".')
    return scorer.finder, crop.origin


def distilled_finder(
    samples: SampleSet,
    settings: StyleModSettings,
    device: torch.device,
    workers: int,
    display: Progress,
) -> SubjectFinder:
    teacher, batches = Teacher(device), torch.randperm(len(samples))[:_MOST_PHOTOS].split(8)
    loader = BatchLoader(partial(samples.batch, form=Format(TEACHER_SIDE)), device, workers)
    tracked = zip(display.track(batches, "Teacher"), loader.stream(batches), strict=True)
    targets = TeacherTargets.of((images, *teacher(images)) for _, images in tracked)
    track = partial(display.track, description="Subject finder")
    return distil_finder(targets, _CROP.width, range(settings.finder_steps), track)


def subject_crop(finder: nn.Module, origin: Origin) -> XCrop:
    scorer = XCrop.build_network(_CROP)
    scorer.finder = copy.deepcopy(finder)
    return XCrop(224, weights=Weights(scorer, _CROP, origin))
