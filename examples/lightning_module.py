"""Lightning, with the transform in the module. It needs `pip install lightning`."""

import lightning
import torch
import torch.nn.functional as F
from torch import Tensor
from torch.utils.data import DataLoader, TensorDataset

from sdg_transforms import StyleModAugment
from sdg_transforms.nn import LeNet


class Classifier(lightning.LightningModule):
    def __init__(self) -> None:
        super().__init__()
        self.augment = StyleModAugment.from_pretrained("general-v2")  # In no state_dict.
        self.model = LeNet(10, width=16)

    def training_step(self, batch: tuple[Tensor, Tensor]) -> Tensor:
        images, labels = batch
        loss = F.cross_entropy(self.model(self.augment(images)), labels)
        self.log("loss", loss)
        return loss

    def configure_optimizers(self) -> torch.optim.Optimizer:
        return torch.optim.AdamW(self.parameters())


def main() -> float:
    data = TensorDataset(torch.rand(32, 3, 32, 32), torch.randint(10, (32,)))
    trainer = lightning.Trainer(max_epochs=1, devices=1, logger=False, enable_checkpointing=False)
    trainer.fit(Classifier(), DataLoader(data, batch_size=16))
    return trainer.callback_metrics["loss"].item()


if __name__ == "__main__":
    print(main())
