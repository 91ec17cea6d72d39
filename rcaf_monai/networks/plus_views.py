"""Square views of a frame, and the regions of a view over which tokens are pooled."""

import torch
from torch import Tensor
from torch.nn import functional


def resize_whole_frame(image_and_mask: Tensor, size: int) -> Tensor:
    """Return both channels, resized bilinearly to (frame_count, 2, size, size).

    Args:
        image_and_mask: shape (frame_count, 2, H, H).
        size: the output side, in pixels.
    """
    resized: Tensor = functional.interpolate(image_and_mask, size=[size, size], mode="bilinear")
    return resized


def crop_nodule(image_and_mask: Tensor, scale: float, size: int) -> Tensor:
    """Return a zero-padded square centred on the main mask component: (frame_count, 2, size, size).

    Args:
        image_and_mask: shape (frame_count, 2, H, H).
        scale: the side of the square, as a multiple of the longer side of the component's bounding box.
        size: the output side, in pixels.
    """
    mask = select_main_component(image_and_mask[:, 1:])
    center, half_sides = compute_mask_extent(mask)
    square = scale * half_sides.amax(1, keepdim=True).expand(-1, 2)
    return sample_box(torch.cat([image_and_mask[:, :1], mask], 1), center, square, size)


def sample_box(planes: Tensor, center: Tensor, half_sides: Tensor, size: int) -> Tensor:
    """Return a zero-padded box of each frame, resampled to (frame_count, channel_count, size, size).

    Args:
        planes: shape (frame_count, channel_count, H, H). They span ±1.
        center: the box's (x, y), shape (frame_count, 2).
        half_sides: half its width and height, shape (frame_count, 2).
        size: the output side, in pixels.
    """
    steps = (2 * torch.arange(size, device=planes.device).float() + 1) / size - 1
    x, y = (center.unsqueeze(2) + half_sides.unsqueeze(2) * steps).unbind(1)
    grid = torch.stack([x.unsqueeze(1).expand(-1, size, -1), y.unsqueeze(2).expand(-1, -1, size)], 3)
    return functional.grid_sample(planes, grid, align_corners=False)


def select_main_component(mask: Tensor) -> Tensor:
    """Keep the largest of the components that empty columns separate, as on a split screen.

    Args:
        mask: binary, shape (frame_count, 1, H, W).
    """
    column_sums = mask.sum(2)
    run_ids = (column_sums == 0).float().cumsum(2)
    areas = ((run_ids == run_ids.transpose(1, 2)) * column_sums).sum(2) * (column_sums[:, 0] > 0)
    return mask * (run_ids == run_ids.gather(2, areas.argmax(1).view(-1, 1, 1))).unsqueeze(2)


def compute_mask_extent(mask: Tensor) -> tuple[Tensor, Tensor]:
    """Return the bounding box's centre (x, y) and half-sides, each (frame_count, 2). The image spans ±1.

    Args:
        mask: binary, shape (frame_count, 1, H, H).
    """
    side = mask.shape[2]
    projections = torch.cat([mask.amax(2), mask.amax(3)], 1)
    edges = torch.arange(side, device=mask.device).float()
    end, start = (projections * (edges + 1)).amax(2), side - (projections * (side - edges)).amax(2)
    return (start + end) / side - 1, (end - start).abs() / side


def pool_regions(tokens: Tensor, coverage: Tensor) -> Tensor:
    """Return the tokens' standard deviation and mean inside the mask, and their mean along its boundary.

    Args:
        tokens: patch tokens, shape (frame_count, h × w, C). The result has shape (frame_count, 3, C).
        coverage: the fraction of each patch that the mask covers, shape (frame_count, 1, h, w).
    """
    smoothed = functional.avg_pool2d(coverage, 3, 1, 1)
    interior_mean = compute_weighted_mean(tokens, coverage)
    interior_std = compute_weighted_mean((tokens - interior_mean).square(), coverage).sqrt()
    boundary_mean = compute_weighted_mean(tokens, smoothed * (1 - smoothed))
    return torch.cat([interior_std, interior_mean, boundary_mean], 1)


def compute_weighted_mean(tokens: Tensor, weights: Tensor) -> Tensor:
    """Return the weighted mean token, shape (frame_count, 1, C).

    Args:
        tokens: patch tokens, shape (frame_count, h × w, C).
        weights: shape (frame_count, 1, h, w).
    """
    weights = weights.flatten(1).unsqueeze(2)
    return (tokens * weights).sum(1, keepdim=True) / (weights.sum(1, keepdim=True) + 1e-6)
