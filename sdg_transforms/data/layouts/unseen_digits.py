"""List two digit test domains that were not used to design any of the shipped weights."""

from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFilter, ImageFont

from sdg_transforms._core.messages import import_extra
from sdg_transforms.data.dataset import SampleSet
from sdg_transforms.data.layouts.digits import in_folders
from sdg_transforms.data.layouts.domains import Domains
from sdg_transforms.data.loading import from_dataset

_PRINTED = 2000
#: Families that come with matplotlib.
_FONTS = ("DejaVuSans*", "DejaVuSerif*", "STIXGeneral*", "cmb10*", "cmr10*", "cmss10*", "cmtt10*")
_SIDE = 64


def with_unseen(root: Path) -> Domains:
    """List MNIST to train on, and the UCI optical digits and generated house numbers to test on.

    MNIST-M and USPS are test domains too. They guided the design of the shipped augmentations, so
    they are reported apart, in the group "development".
    """
    usual = in_folders(root)
    known = {f"development/{name}": load for name, load in usual.targets_of["mnist"].items()}
    return Domains(
        {"mnist": usual.sources["mnist"]},
        {"optdigits": optical_digits, "printed": _printed} | known,
    )


def optical_digits() -> SampleSet:
    """Load the 8 px UCI optical digits (Alpaydin and Kaynak) that ship with scikit-learn."""
    digits = import_extra("sklearn.datasets", "digits").load_digits()
    pairs = zip(digits.images, digits.target, strict=True)
    return from_dataset([((image / 16).astype(np.float32), int(label)) for image, label in pairs])


def _printed() -> SampleSet:
    """Generate house numbers: a printed digit between its neighbours, in random colours."""
    folder = Path(import_extra("matplotlib", "bench").get_data_path(), "fonts/ttf")
    fonts = sorted(x for name in _FONTS for x in folder.glob(name) if "Display" not in x.name)
    random = np.random.default_rng(0)

    def colour() -> np.ndarray:
        return random.integers(256, size=3)

    def picture(digit: int) -> Image.Image:
        paper, ink = colour(), colour()
        while abs(paper.mean() - ink.mean()) < 50:
            ink = colour()
        image = Image.new("RGB", (2 * _SIDE, 2 * _SIDE), tuple(paper))
        font = ImageFont.truetype(fonts[random.integers(len(fonts))], random.uniform(48, 68))
        x, y = _SIDE + random.uniform(-4, 4, 2)
        for place, number in ((0, digit), (-1, random.integers(20)), (1, random.integers(20))):
            if number < 10:
                ImageDraw.Draw(image).text(
                    (x + 0.62 * place * font.size, y), str(number), tuple(ink), font, "mm"
                )
        image = image.rotate(random.uniform(-12, 12), Image.Resampling.BILINEAR)
        image = image.filter(ImageFilter.GaussianBlur(random.uniform(0, 2)))
        return image.crop((_SIDE // 2, _SIDE // 2, 3 * _SIDE // 2, 3 * _SIDE // 2)).reduce(2)

    return from_dataset(
        [(picture(number // 2 % 10), number // 2 % 10) for number in range(_PRINTED)]
    )
