from types import SimpleNamespace

import pytest
import torch
from monai.transforms import Compose

from rcaf_monai.training.segmentation.dataset import SegmenterBatchLoader


class StoredPlanes(SimpleNamespace):
    def __len__(self):
        return len(self.planes)


@pytest.mark.parametrize(
    ("start_size", "expected"), [(None, [56] * 6), (28, [28, 28, 42, 42, 56, 56]), (70, [56] * 6)]
)
def test_batch_size_in_pixels_grows_evenly_and_keeps_the_mask_on_its_image(start_size, expected):
    planes = torch.zeros((3, 2, 56, 56), dtype=torch.uint8)
    planes[..., 10:30, 20:50] = 255
    batches = list(SegmenterBatchLoader(StoredPlanes(planes=planes), Compose([]), 2, 6, 0, start_size))
    assert [batch["image"].shape for batch in batches] == [(2, 1, size, size) for size in expected]
    for batch in batches:
        assert torch.equal(batch["image"], batch["label"])
        assert float(batch["label"].mean()) == pytest.approx(20 * 30 / 56**2, rel=0.01)
