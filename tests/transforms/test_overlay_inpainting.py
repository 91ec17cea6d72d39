import pytest
import torch

from rcaf_monai.data.phantom import simulate_frames
from rcaf_monai.data.phantom.overlays import draw_calipers
from rcaf_monai.transforms.bag import ResizeScand
from rcaf_monai.transforms.letterbox import LetterboxScand
from rcaf_monai.transforms.segmenter import ResizeFramed


@pytest.mark.parametrize("transform_type", [ResizeScand, LetterboxScand, ResizeFramed])
def test_overlays_are_inpainted_only_on_request(transform_type):
    (annotated,) = simulate_frames(label=1, seed=0, frames=1)
    clean = annotated.frame.pixels
    marked = draw_calipers(clean, annotated.mask)

    def resize_frame(pixels, **arguments):
        data = {"image": pixels if transform_type is ResizeFramed else [pixels], "mask": [annotated.mask]}
        return transform_type(112, **arguments)(data)["image"]

    expected = resize_frame(clean)
    assert torch.equal(resize_frame(clean, remove_overlays=True), expected)
    error = torch.dist(resize_frame(marked, remove_overlays=True), expected)
    assert error < torch.dist(resize_frame(marked), expected) / 5
