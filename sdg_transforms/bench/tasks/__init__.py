"""The tasks that a benchmark can train."""

from sdg_transforms.bench.tasks.base import Task
from sdg_transforms.bench.tasks.classification import AudioClassification, ImageClassification
from sdg_transforms.bench.tasks.segmentation import Segmentation
from sdg_transforms.data.dataset import SampleSet


def task_for(samples: SampleSet) -> Task:
    if samples.masks:
        return Segmentation()
    return AudioClassification() if samples.rate else ImageClassification()
