"""Each paper's whole method in a plain loop around a timm model."""

import timm
import torch
import torch.nn.functional as F
from torch.utils.data import DataLoader
from torchvision.datasets import FakeData
from torchvision.transforms import v2

from sdg_transforms import XCrop, nn
from sdg_transforms.pretrain import fit_slnp

# A short trial. For a real run, raise SIZE and EPOCHS, and set PRETRAINED.
SIZE, EPOCHS, PRETRAINED, CLASSES, VIEWS = 32, 1, False, 2, 4
normalize = v2.Normalize([0.485, 0.456, 0.406], [0.229, 0.224, 0.225])


def train_slnp(loader: DataLoader) -> float:
    """Fit and freeze the perturbation, then train a model that has a destylization layer."""
    perturb = fit_slnp(loader.dataset, levels=1, steps=2)  # For a real fit, leave the settings out.
    model = timm.create_model("resnet18", pretrained=PRETRAINED, num_classes=CLASSES)
    model = nn.add_destylization(model, normalize(next(iter(loader))[0]))
    optimiser = torch.optim.SGD(model.parameters(), lr=0.001, momentum=0.9)
    for _ in range(EPOCHS):
        for images, labels in loader:
            loss = F.cross_entropy(model(normalize(perturb(images))), labels)
            optimiser.zero_grad()
            loss.backward()
            optimiser.step()
    return loss.item()


def train_geada(loader: DataLoader) -> float:
    """Train the generator against the model, and the model on cropped, styled views, in turn."""
    backbone = timm.create_model("resnet18", pretrained=PRETRAINED, num_classes=128)
    features, head = torch.nn.Sequential(normalize, backbone), nn.CentroidHead(128, CLASSES)
    model = torch.nn.Sequential(features, head)
    generator, crop = nn.StyleGenerator(), XCrop(SIZE)
    generator_optimiser = torch.optim.Adam(generator.parameters(), lr=0.005)
    optimiser = torch.optim.SGD(model.parameters(), lr=0.001, momentum=0.9, weight_decay=5e-4)
    for _ in range(EPOCHS):
        for images, labels in loader:
            shape = (len(images), VIEWS)
            styled = generator(images.repeat_interleave(VIEWS, dim=0))
            model.eval()
            loss = nn.advcon_loss(features(images).detach(), features(styled).unflatten(0, shape))
            generator_optimiser.zero_grad()
            loss.backward(inputs=list(generator.parameters()))
            generator_optimiser.step()

            views = styled.detach().unflatten(0, shape)
            probabilities = nn.patch_probabilities(nn.gradient_saliency(model, views, labels))
            patches = nn.draw_patches(probabilities.cpu(), VIEWS)  # Another patch for each view.
            boxes = nn.draw_boxes(patches, grid=4, aspect=1, scale=(0.4, 1), ratio=(3 / 4, 4 / 3))
            crops = crop.transform(views, {"boxes": boxes}).flatten(0, 1)
            model.train()
            loss = nn.supcent_loss(features(crops).unflatten(0, shape), labels, head.centroids)
            optimiser.zero_grad()
            loss.backward()
            optimiser.step()
    return loss.item()


def main() -> float:
    to_float = v2.Compose([v2.ToImage(), v2.ToDtype(torch.float32, scale=True)])
    data = FakeData(16, (3, SIZE, SIZE), CLASSES, to_float)  # Or an ImageFolder, with a Resize.
    loader = DataLoader(data, batch_size=8, shuffle=True, drop_last=True)
    return train_slnp(loader) + train_geada(loader)


if __name__ == "__main__":
    print(main())
