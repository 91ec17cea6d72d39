"""The 21 features computed directly from their definitions, on whole frames and with stock library calls.

This is the reference for the fast code and its baseline in the benchmark. It shares no code with it.
"""

import numpy as np
from scipy import ndimage
from scipy.spatial.distance import pdist
from scipy.stats import entropy
from skimage import feature, measure
from skimage.filters import rank


def make_disc(radius, spacing):
    rows, columns = (int((radius + 1e-9) / step) for step in spacing)
    i, j = np.mgrid[-rows : rows + 1, -columns : columns + 1]
    return np.hypot(i * spacing[0], j * spacing[1]) <= radius + 1e-9


def trace_contour(mask, spacing):
    blurred = ndimage.gaussian_filter(np.pad(mask, 8).astype(float), 1)
    return max(
        ((contour - 8) * spacing for contour in measure.find_contours(blurred, 0.5)), key=compute_length
    )


def compute_length(contour):
    return np.linalg.norm(np.diff(contour, axis=0), axis=1).sum()


def resample_contour(contour, step):
    first = min(range(len(contour) - 1), key=lambda k: tuple(contour[k].round(9)))
    contour = np.vstack([contour[first:-1], contour[: first + 1]])
    arc = np.r_[0, np.linalg.norm(np.diff(contour, axis=0), axis=1).cumsum()]
    count = max(16, round(arc[-1] / step))
    return np.stack([np.interp(np.arange(count) * arc[-1] / count, arc, axis) for axis in contour.T], axis=1)


def compute_normals(points, span):
    tangent = np.roll(points, -span, axis=0) - np.roll(points, span, axis=0)
    return np.stack([-tangent[:, 1], tangent[:, 0]], axis=1) / np.linalg.norm(tangent, axis=1)[:, None]


def fill_largest_component(mask):
    labels = measure.label(mask)
    return ndimage.binary_fill_holes(labels == max(measure.regionprops(labels), key=lambda r: r.area).label)


def compute_band(mask, spacing):
    return ndimage.binary_dilation(mask, make_disc(0.5, spacing)) & ~ndimage.binary_erosion(
        mask, make_disc(0.5, spacing)
    )


def refine_mask(q, mask, spacing):
    mask = fill_largest_component(ndimage.binary_opening(mask, make_disc(0.2, spacing)))
    points = start = resample_contour(trace_contour(mask, spacing), 0.2)
    edges = np.hypot(*np.gradient(ndimage.gaussian_filter(q / 255, 0.3 / np.array(spacing)), *spacing))
    force = np.array(np.gradient(edges, *spacing))
    force /= np.sqrt(np.mean(np.hypot(*force)[compute_band(mask, spacing)] ** 2))
    damping = 1 + (2 - 2 * np.cos(2 * np.pi * np.arange(len(start)) / len(start))) ** 2
    for _ in range(200):
        u = compute_normals(points, 1)
        point_forces = [
            ndimage.map_coordinates(axis, (points / spacing).T, order=1, mode="nearest") for axis in force
        ]
        steps = 0.02 * np.tanh((np.transpose(point_forces) * u).sum(axis=1))
        points = np.fft.ifft(np.fft.fft(points + steps[:, None] * u, axis=0) / damping[:, None], axis=0).real
        distance = np.linalg.norm(points - start, axis=1, keepdims=True)
        points = np.where(distance > 0.5, start + (points - start) * 0.5 / distance.clip(1e-12), points)
        if abs(steps).max() < 0.001:
            break
    return fill_largest_component(measure.grid_points_in_poly(mask.shape, points / spacing))


def compute_features(q, mask, spacing, parenchyma=None):
    g, pixel_area = q / 255, spacing[0] * spacing[1]
    area, tissue = mask.sum() * pixel_area, (g >= 0.2) & (g <= 0.85)
    if parenchyma is None:
        distance = ndimage.distance_transform_edt(~mask, sampling=spacing)
        parenchyma = (distance > 1 + 1e-9) & (distance <= 4 + 1e-9) & tissue
    reference, band = parenchyma & ~mask, compute_band(mask, spacing)
    n, contour = q / q[reference].mean(), trace_contour(mask, spacing)

    rows, columns = np.nonzero(mask)
    footprint = make_disc(0.7, spacing)
    pad = max(footprint.shape) // 2
    local = rank.entropy(np.pad(q, pad, mode="symmetric"), footprint)[pad:-pad, pad:-pad][mask]
    sobel = np.hypot(*(ndimage.sobel(n, axis) / (8 * spacing[axis]) for axis in (0, 1)))[band]
    ranges = compute_profile_ranges(n, contour, spacing)
    histograms = [np.bincount(q[region] // 8, minlength=32) + 0.5 for region in (band, reference)]

    foci = [
        component
        for component in find_components(mask & (g > 0.85))
        if len(component) * pixel_area >= 0.05 - 1e-9
    ]
    sizes = np.array([pdist(focus * spacing).max(initial=0) + np.sqrt(pixel_area) for focus in foci])
    rim = mask & ~ndimage.binary_erosion(mask, make_disc(1, spacing))
    cysts = find_components(ndimage.binary_opening(mask & (n < 0.2), make_disc(0.2, spacing)))
    return {
        "aspect_ratio": (np.ptp(rows) + 1) * spacing[0] / ((np.ptp(columns) + 1) * spacing[1]),
        "perimeter_area_ratio": compute_length(contour) / area,
        "echogenicity_mean": n[mask & tissue].mean(),
        "echogenicity_median": np.median(n[mask & tissue]),
        "echogenicity_std": g[mask].std(),
        "entropy_mean": local.mean(),
        "entropy_std": local.std(),
        **compute_glcm_features(q, mask),
        "gradient_mean": sobel.mean(),
        "gradient_std": sobel.std(),
        "profile_mean": ranges.mean(),
        "profile_std": ranges.std(),
        "kl_divergence": entropy(*histograms),
        "microcalc_density": (sizes <= 1.5 + 1e-9).sum() / area,
        "macrocalc_density": (sizes > 1.5 + 1e-9).sum() / area,
        "calcified_area_pct": 100 * sum(map(len, foci)) * pixel_area / area,
        "peripheral_calc_count": sum(rim[tuple(focus.T)].mean() >= 0.5 for focus in foci),
        "cystic_area_pct": 100
        * sum(len(c) for c in cysts if len(c) * pixel_area >= 0.5 - 1e-9)
        * pixel_area
        / area,
    }


def find_components(mask):
    return [region.coords for region in measure.regionprops(measure.label(mask))]


def compute_glcm_features(q, mask):
    angles = np.pi * np.array([0, 0.25, 0.5, 0.75])
    counts = feature.graycomatrix(np.where(mask, q // 32 + 1, 0), [1], angles, 9, symmetric=True)[1:, 1:]
    p = counts / counts.sum(axis=(0, 1))
    gap = abs(np.subtract.outer(range(8), range(8)))[:, :, None, None]
    return {
        "glcm_contrast": feature.graycoprops(p, "contrast").mean(),
        "glcm_correlation": feature.graycoprops(p, "correlation").mean(),
        "glcm_homogeneity": (p / (1 + gap)).sum(axis=(0, 1)).mean(),
        "glcm_energy": feature.graycoprops(p, "ASM").mean(),
    }


def compute_profile_ranges(n, contour, spacing):
    points = resample_contour(contour, 0.1)
    lines = [
        (point + np.linspace(-0.5, 0.5, 21)[:, None] * normal) / spacing
        for point, normal in zip(points, compute_normals(points, 2), strict=True)
    ]
    inside = [line for line in lines if line.min() >= 0 and (line <= np.subtract(n.shape, 1)).all()]
    return np.ptp(ndimage.map_coordinates(n, np.transpose(inside), order=1), axis=0)
