"""The segmenter's loss."""

from torch import Tensor, nn
from torch.nn import functional

_PEAK_FRACTION = 0.002
"""Of the pixels: twice the smallest component that a mask keeps by default."""


class PresenceLoss(nn.Module):
    """Adds to a pixel loss the cross-entropy of each frame's highest logits against "has a nodule".

    A small false region in a nodule-free frame barely changes a pixel loss, but it is that frame's result.

    Args:
        pixel_loss: the loss of the logits against the masks.
        weight: the weight of the frame term.
    """

    def __init__(self, pixel_loss: nn.Module, weight: float) -> None:
        super().__init__()
        self.pixel_loss, self.weight = pixel_loss, weight

    def forward(self, logits: Tensor, masks: Tensor) -> Tensor:
        """Return the scalar loss.

        Args:
            logits: shape (frame_count, 1, H, W).
            masks: in [0, 1], same shape.
        """
        pixel_logits, has_nodule = logits.flatten(1), masks.flatten(1).amax(1) > 0.5
        peaks = pixel_logits.topk(max(1, round(_PEAK_FRACTION * pixel_logits.shape[1]))).values.mean(1)
        frame_loss = functional.binary_cross_entropy_with_logits(peaks, has_nodule.to(peaks.dtype))
        loss: Tensor = self.pixel_loss(logits, masks) + self.weight * frame_loss
        return loss
