"""audiomentations. It needs `pip install audiomentations`."""

import numpy as np
import torch
import torch.nn.functional as F
from audiomentations import Compose, Gain

from sdg_transforms import SLNPAugment
from sdg_transforms.nn import BCResNet, LogMel


def main() -> float:
    speech = SLNPAugment.from_pretrained("speech-v3", sample_rate=16000, gain_db=0)
    train = Compose([Gain(-6, 6), speech.to_audiomentations()])
    clips = np.random.normal(0, 0.05, (4, 16000)).astype(np.float32)
    batch = torch.from_numpy(np.stack([train(clip, sample_rate=16000) for clip in clips]))
    loss = F.cross_entropy(BCResNet(4, LogMel.short_time(16000))(batch), torch.arange(4))
    loss.backward()
    return loss.item()


if __name__ == "__main__":
    print(main())
