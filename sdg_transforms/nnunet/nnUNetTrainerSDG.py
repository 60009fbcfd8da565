"""Train nnU-Net with `StyleModAugment`: `nnUNetv2_train ... -tr nnUNetTrainerSDG`."""

from typing import Any

from batchgeneratorsv2.transforms.spatial.spatial import SpatialTransform
from batchgeneratorsv2.transforms.utils.compose import ComposeTransforms
from batchgeneratorsv2.transforms.utils.pseudo2d import Convert2DTo3DTransform
from nnunetv2.training.nnUNetTrainer.nnUNetTrainer import nnUNetTrainer

from sdg_transforms.geada.stylemod import StyleModAugment
from sdg_transforms.integrations.batchgenerators import BatchgeneratorsAdapter, MarkBinaryChannels


class nnUNetTrainerSDG(nnUNetTrainer):
    """Add `StyleModAugment` to nnU-Net's training augmentations, and change nothing else."""

    #: What `StyleModAugment.from_pretrained` loads: a shipped name, a folder or a hub id.
    weights = "general-v2"

    @classmethod
    def get_training_transforms(cls, *args: Any, **kwargs: Any) -> ComposeTransforms:
        """Insert `StyleModAugment` directly after nnU-Net's spatial transforms.

        There the patch has its final size, its padding and masked background are still exactly
        zero, and a cascade's one-hot channels have not been appended yet.
        """
        pipeline = super().get_training_transforms(*args, **kwargs)
        style = StyleModAugment.from_pretrained(cls.weights, value_range="auto", keep_zeros=True)
        steps, spatial = pipeline.transforms, SpatialTransform | Convert2DTo3DTransform
        last = max((n for n, step in enumerate(steps) if isinstance(step, spatial)), default=-1)
        steps.insert(last + 1, BatchgeneratorsAdapter(style, retain_stats=True))
        steps.insert(0, MarkBinaryChannels())
        return pipeline

    def on_train_start(self) -> None:
        super().on_train_start()
        self.print_to_log_file(f"Training with StyleModAugment, with the weights {self.weights}")
