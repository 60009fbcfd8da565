"""Waveforms are augmented before their spectrogram, and the model gets RFN."""

import torch
import torch.nn.functional as F
from torch import nn
from torchaudio.transforms import AmplitudeToDB, MelSpectrogram

from sdg_transforms import SLNPAugment
from sdg_transforms.nn import RFN


def main() -> float:
    augment = SLNPAugment.from_pretrained("speech-v3", sample_rate=16000)
    model = nn.Sequential(
        MelSpectrogram(16000, n_mels=40),
        AmplitudeToDB(),
        RFN(),
        nn.Conv2d(1, 10, 3),
        nn.AdaptiveAvgPool2d(1),
        nn.Flatten(),
    )
    optimiser = torch.optim.AdamW(model.parameters())
    for _ in range(2):
        clips, labels = 0.05 * torch.randn(8, 1, 16000), torch.randint(10, (8,))
        loss = F.cross_entropy(model(augment(clips)), labels)
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
    return loss.item()


if __name__ == "__main__":
    print(main())
