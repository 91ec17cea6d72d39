from dataclasses import replace

import numpy as np
import pytest
import torch
from scipy import ndimage

from rcaf_monai.artifacts.bundle import SegmenterBundle
from rcaf_monai.artifacts.metadata import SegmenterMetadata
from rcaf_monai.config.segmenter_components import SegmenterComponents
from rcaf_monai.data.cohort import Exam, Sample
from rcaf_monai.imaging.frame import Frame
from rcaf_monai.inference.outliner import Outliner
from rcaf_monai.training.segmentation.dataset import SegmenterDataset
from rcaf_monai.training.segmentation.export import build_segmenter_bundle
from rcaf_monai.transforms.segmenter import ResizeFramed
from tests.data.samples import save_image
from tests.imaging.split_screens import make_split_screen
from tests.release.outputs import FIXTURES
from tests.tiny_segmenter import TINY_SEGMENTER

SPLIT = make_split_screen()


def test_released_bundle_takes_whole_frames():
    assert Outliner.load(FIXTURES / "segmenter", "cpu").split_panes is False


@pytest.mark.parametrize(("overrides", "expected"), [({}, True), ({"split_panes": False}, False)])
def test_new_bundle_stores_split_panes(tmp_path, overrides, expected):
    components = SegmenterComponents.load(**TINY_SEGMENTER, **overrides)
    metadata = SegmenterMetadata(synthetic=True, patients=1, frames=1, steps=1, parameters=1)
    build_segmenter_bundle(components, components.build_network(), metadata).save(tmp_path / "bundle")
    bundle = SegmenterBundle.load(tmp_path / "bundle")
    assert Outliner.from_bundle(bundle, torch.device("cpu")).split_panes is expected


def test_each_pane_is_segmented_as_if_alone():
    whole = Outliner.load(FIXTURES / "segmenter", "cpu")
    outliner = replace(whole, split_panes=True)
    views = [Frame(pixels.copy()) for pixels in np.hsplit(SPLIT.frame.pixels, 2)]
    expected = np.hstack([whole.predict_probabilities(view) for view in views])
    assert np.array_equal(outliner.predict_probabilities(SPLIT.frame), expected)
    assert not np.allclose(whole.predict_probabilities(SPLIT.frame), expected)

    whole.restore.threshold = 0  # every pixel is nodule, so the masks reach the seam
    counts = [ndimage.label(item.outline(SPLIT.frame), np.ones((3, 3)))[1] for item in (whole, outliner)]
    assert counts == [1, 2]


@pytest.mark.parametrize(
    ("split_panes", "marked_columns", "pane_columns"),
    [(True, 320, [(0, 160), (160, 320)]), (True, 160, [(0, 160)]), (False, 320, [(0, 320)])],
)
def test_segmenter_trains_on_marked_panes(tmp_path, split_panes, marked_columns, pane_columns):
    mask = SPLIT.mask & (np.arange(320) < marked_columns)
    image_path, mask_path = save_image(tmp_path / "a.png", SPLIT.frame.pixels), tmp_path / "mask.png"
    exams = [Exam("p", (Sample(image_path, mask=save_image(mask_path, mask)),))]
    dataset = SegmenterDataset(exams, ResizeFramed(size=56, scan_area=True), torch.device("cpu"), split_panes)
    expected = [mask[:, start:stop].mean() for start, stop in pane_columns]
    assert (dataset.planes[:, 1] / 255).mean((1, 2)).tolist() == pytest.approx(expected, rel=0.02)
