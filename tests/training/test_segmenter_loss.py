import math

import pytest
import torch

from rcaf_monai.training.segmentation.loss import PresenceLoss


@pytest.mark.parametrize(("has_nodule", "margin"), [(False, 3.0), (True, -3.0)])
def test_frame_term_is_the_cross_entropy_of_the_highest_logits(has_nodule, margin):
    logits, masks = torch.full((1, 1, 100, 100), -9.0), torch.zeros(1, 1, 100, 100)
    logits[..., :4, :5] = 3.0
    masks[..., :4, :5] = has_nodule
    loss = PresenceLoss(lambda *_: torch.tensor(1.0), weight=0.5)(logits, masks)
    assert float(loss) == pytest.approx(1 + 0.5 * math.log1p(math.exp(margin)))
