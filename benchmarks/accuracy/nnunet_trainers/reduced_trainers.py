"""Give nnU-Net's default trainer and ours one short, seeded schedule.

`nnUNetv2_train` has no flag for either, so nnunet_cardiac.py passes them in `REDUCED_SCHEDULE`.
"""

import json
import os

import numpy as np
import torch
from nnunetv2.training.nnUNetTrainer.nnUNetTrainer import nnUNetTrainer

from sdg_transforms.nnunet.nnUNetTrainerSDG import nnUNetTrainerSDG


class nnUNetTrainer_reduced(nnUNetTrainer):
    def initialize(self) -> None:
        schedule = json.loads(os.environ["REDUCED_SCHEDULE"])
        self.num_epochs = schedule["epochs"]
        self.num_iterations_per_epoch = schedule["steps_per_epoch"]
        self.num_val_iterations_per_epoch = 1
        torch.set_num_threads(1)
        torch.manual_seed(schedule["seed"])
        np.random.seed(schedule["seed"])
        super().initialize()

    def perform_actual_validation(self, save_probabilities: bool = False) -> None:
        """Skip the final validation, which for the fold `all` would score the training cases."""


class nnUNetTrainerSDG_reduced(nnUNetTrainerSDG, nnUNetTrainer_reduced):
    pass
