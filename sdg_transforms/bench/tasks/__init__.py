"""The tasks that a benchmark can train, one per file."""

from sdg_transforms.bench.tasks.audio_classification import AudioClassification
from sdg_transforms.bench.tasks.base import Task
from sdg_transforms.bench.tasks.image_classification import ImageClassification
from sdg_transforms.bench.tasks.segmentation import Segmentation
from sdg_transforms.data.dataset import SampleSet

#: Data gets the first task that accepts it.
TASKS: list[Task] = [
    Segmentation(),
    ImageClassification(),
    AudioClassification(),
]


def task_for(samples: SampleSet) -> Task:
    return next(task for task in TASKS if task.accepts(samples))
