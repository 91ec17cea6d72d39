"""Stored bundles and a phantom exam, so that these tests train nothing."""

from tests.release.outputs import FIXTURES

BUNDLE, PREDICTED_MASKS_BUNDLE = FIXTURES / "rcaf", FIXTURES / "predicted_masks"
IMAGES = [FIXTURES / f"inputs/images/002_{number}.png" for number in (1, 2, 3)]
MASKS = [FIXTURES / f"inputs/masks/002_{number}.png" for number in (1, 2, 3)]
EXAM = IMAGES, MASKS
