"""A mask that comes before its image is never restyled in the image's place."""

import pytest
import torch

from sdg_transforms import StyleModAugment

MASK = (torch.arange(48) > 20).expand(1, 48, 48)


@pytest.mark.parametrize(
    ("tones", "dtype"), [(10, torch.uint8), (25, torch.uint8), (900, torch.int64)]
)
def test_a_mask_before_a_dim_or_integer_image_is_refused_and_the_reverse_works(tones, dtype):
    style = StyleModAugment.from_pretrained("general-v2", p=1, value_range="auto")
    image, mask = torch.randint(tones, MASK.shape, dtype=dtype), MASK.to(dtype)
    with pytest.raises(ValueError, match="keys=0"):
        style(mask, image)
    view, same = style(image, mask)
    assert same is mask and not torch.equal(view, image)
