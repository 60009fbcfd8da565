"""Plain training and scoring on tensors in memory, the same for every augmentation."""

from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor, nn

Augment = Callable[[Tensor], Tensor]


def train(
    model: nn.Module,
    inputs: Tensor,
    labels: Tensor,
    augment: Augment,
    steps: int,
    batch_size: int = 64,
    learning_rate: float = 0.002,
) -> nn.Module:
    """Cross-entropy and AdamW under one cycle. The last step is kept, so nothing is selected."""
    optimiser = torch.optim.AdamW(model.parameters(), learning_rate, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, learning_rate, total_steps=steps)
    model.train()
    # Drawn first, so that every augmentation sees the same batches under one seed.
    for rows in torch.randint(len(inputs), (steps, batch_size)):
        loss = F.cross_entropy(model(augment(inputs[rows])), labels[rows])
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        schedule.step()
    return model.eval()


@torch.no_grad()
def accuracy(model: Callable[[Tensor], Tensor], inputs: Tensor, labels: Tensor) -> float:
    """In per cent."""
    predictions = torch.cat([model(batch).argmax(1) for batch in inputs.split(128)])
    return 100 * (predictions == labels).float().mean().item()
