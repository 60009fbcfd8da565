"""Small inputs, data sets and fits for the tests."""

import math

import numpy as np
import soundfile
import torch
from PIL import Image
from torch.utils.data import TensorDataset
from torchvision.transforms.v2 import functional as tvf

from sdg_transforms._core import previews
from sdg_transforms.pretrain import fit_geada, fit_slnp

QUICK_SLNP = {"levels": 2, "steps": 2, "batch_size": 4, "device": "cpu", "progress": False}
QUICK_GEADA = {
    "epochs": 2,
    "size": 16,
    "views": 2,
    "scorer_steps": 2,
    "device": "cpu",
    "progress": False,
}


def photo(height=24, width=32):
    return tvf.resize(previews.photo(), [height, width]).contiguous()


def float_photo(height=24, width=32):
    return photo(height, width) / 255


def digits(per_class=12, classes=(0, 1), size=16):
    images, labels = previews.mnist_sample()
    rows = torch.cat([(labels == digit).nonzero()[:per_class, 0] for digit in classes])
    return TensorDataset(tvf.resize(images[rows], [size]), labels[rows])


def tone(pitch, rate, seconds=0.25):
    time = torch.arange(round(rate * seconds)) / rate
    wave = torch.sin(2 * math.pi * pitch * (1 + 0.2 * torch.rand(())) * time)
    return 0.1 * wave + 0.002 * torch.randn_like(time)


def image_folder(root, per_class=6):
    for number, (image, label) in enumerate(digits(per_class)):
        (root / str(int(label))).mkdir(parents=True, exist_ok=True)
        tvf.to_pil_image(image).save(root / str(int(label)) / f"{number:02}.png")
    return root


def mess_up(root):
    """The same pictures as people keep them, with two that cannot be read."""
    files = sorted(root.glob("*/*"))
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.open(files[0]).rotate(90).save(files[0], exif=exif)
    for file, mode in zip(files[1:], ["RGB", "RGBA", "P", "LA"], strict=False):
        Image.open(file).convert(mode).save(file)
    Image.fromarray(np.array(Image.open(files[5])).astype(np.uint16) * 257).save(files[5])
    files[6].rename(files[6].with_name("06 été.PNG"))
    for litter in [
        ".DS_Store",
        "0/._00.png",
        "__MACOSX/0/00.png",
        "1/.ipynb_checkpoints/a.png",
        "0/Thumbs.db",
    ]:
        (root / litter).parent.mkdir(parents=True, exist_ok=True)
        (root / litter).write_bytes(b"litter")
    (root / "1/cut.png").write_bytes(files[7].read_bytes()[:90])
    (root / "1/empty.jpg").touch()


def audio_folder(root):
    """Every format, at mixed rates, lengths and channel counts."""
    kinds = [
        ("wav", 8000, 1),
        ("flac", 16000, 2),
        ("ogg", 22050, 1),
        ("mp3", 44100, 2),
        ("WAV", 16000, 1),
    ]
    for name, pitch in {"low": 300, "high": 1500}.items():
        (root / name).mkdir(parents=True)
        for number, (suffix, rate, channels) in enumerate(kinds):
            wave = tone(pitch, rate, 0.15 + 0.05 * number)[:, None].expand(-1, channels)
            soundfile.write(root / name / f"{number}.{suffix}", wave.numpy(), rate)
    return root


def quick_slnp(data, **settings):
    return fit_slnp(data, **(QUICK_SLNP | settings))


def quick_geada(data, **settings):
    return fit_geada(data, **(QUICK_GEADA | settings))


def same_weights(first, second):
    a, b = (getattr(x, "weights", x) for x in (first, second))
    a, b = (getattr(x, "network", x).state_dict() for x in (a, b))
    return a.keys() == b.keys() and all(torch.equal(a[name], b[name]) for name in a)


def shapes():
    """Six masks (6, 32, 32), each with a square of class 1 and a bar of class 2."""
    masks = torch.zeros(6, 32, 32, dtype=torch.uint8)
    for number, mask in enumerate(masks):
        mask[2 + number : 14 + number, 3:15], mask[6:28, 18 + number : 25 + number] = 1, 2
    return masks


def write_shapes(root):
    for folder in ("images", "masks"):
        (root / folder).mkdir(parents=True)
    for number, mask in enumerate(shapes()):
        image = 100 * mask + torch.randint(20, mask.shape, dtype=torch.uint8)
        Image.fromarray(image.numpy()).save(root / f"images/{number}.bmp")
        Image.fromarray(100 * mask.numpy()).save(root / f"masks/{number}_gt.png")


def stretched(values):
    return (values - values.min()) / (values.max() - values.min())
