import numpy as np
import pytest
import torch

from rcaf_monai.networks.plus_views import (
    compute_mask_extent,
    crop_nodule,
    pool_regions,
    select_main_component,
)


def build_box_mask(*corners, side=64):
    mask = torch.zeros(1, 1, side, side)
    for top, left, bottom, right in corners:
        mask[..., top:bottom, left:right] = 1
    return mask


@pytest.mark.parametrize(
    ("large", "small"),
    [((5, 0, 30, 10), (8, 40, 12, 64)), ((5, 30, 30, 64), (5, 0, 30, 29)), ((0, 9, 8, 17), (20, 40, 28, 48))],
    ids=["narrow but tall", "one column apart", "a tie goes to the left"],
)
def test_the_larger_of_two_components_is_selected(large, small):
    assert torch.equal(select_main_component(build_box_mask(large, small)), build_box_mask(large))


def test_crop_equals_the_padded_square_centred_on_the_mask():
    generator = np.random.default_rng(0)
    for _ in range(20):
        top, left = generator.integers(0, 44, 2)
        image, mask = torch.rand(1, 1, 64, 64), build_box_mask((top + 4, left, top + 12, left + 16))
        image_and_mask = torch.cat([image, mask], 1)
        expected = torch.nn.functional.pad(image_and_mask, (2, 2, 2, 2))[
            ..., top : top + 20, left : left + 20
        ]
        torch.testing.assert_close(crop_nodule(image_and_mask, 1.25, 20), expected, atol=1e-4, rtol=0)


def test_the_extent_is_that_of_the_bounding_box():
    centre, half_sides = compute_mask_extent(build_box_mask((0, 32, 16, 64)))
    assert centre.tolist() == [[0.5, -0.75]]
    assert half_sides.tolist() == [[0.5, 0.25]]


def test_pooled_regions_are_the_mask_interior_and_boundary():
    coverage = build_box_mask((2, 2, 8, 8), side=12)
    tokens = torch.rand(1, 144, 5)
    interior_std, interior_mean, boundary_mean = pool_regions(tokens, coverage)[0]
    interior_tokens = tokens[0, coverage.flatten() > 0]
    torch.testing.assert_close(interior_mean, interior_tokens.mean(0))
    torch.testing.assert_close(interior_std, interior_tokens.std(0, correction=0))
    band = build_box_mask((1, 1, 9, 9), side=12) - build_box_mask((3, 3, 7, 7), side=12)
    torch.testing.assert_close(pool_regions(band.view(1, -1, 1), coverage)[0, 2], torch.ones(1))
    assert not torch.allclose(boundary_mean, interior_mean)
