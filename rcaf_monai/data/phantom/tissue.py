"""One slice through a phantom neck: layers, gland, nodule, and their acoustic artefacts.

Lengths are in millimetres, and brightness runs from 0 to 1.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from scipy.ndimage import gaussian_filter

from rcaf_monai.data.phantom.patient import Nodule, Patient
from rcaf_monai.imaging.frame import Mask, Pixels

Field = NDArray[np.floating]
DEPTH, WIDTH = 30.0, 38.0


@dataclass(frozen=True)
class ScanPlane:
    """The probe's position. `offset` is 0 through the nodule's centre, and ±1 at its edges."""

    transverse: bool
    offset: float = 0.0


class TissueSlice:
    """The echogenicity and masks of one scan plane.

    Args:
        rng: the source of the anatomy; the frames of a clip use equal generators.
        patient: the patient to scan.
        plane: the probe's position.
        shape: rows and columns of the scan, in pixels.
    """

    def __init__(
        self, rng: np.random.Generator, patient: Patient, plane: ScanPlane, shape: tuple[int, int]
    ) -> None:
        self.rng, self.patient, self.shape = rng, patient, shape
        self.spacing = spacing = round(max(DEPTH / shape[0], WIDTH / shape[1]), 4)
        self.y = np.arange(shape[0], dtype=np.float32)[:, None] * spacing
        self.x = (np.arange(shape[1], dtype=np.float32)[None, :] - shape[1] / 2) * spacing
        self.transmission = np.ones(shape, np.float32)
        self.calcified = np.zeros(shape, np.float32)
        self.mask: Mask = np.zeros(shape, bool)
        top = patient.gland_depth + rng.uniform(-0.6, 0.6)
        self.centre = top + rng.uniform(9.0, 11.0), rng.uniform(-4.0, 4.0)
        self.echo, self.parenchyma = self._simulate_neck(top, plane.transverse)
        if abs(plane.offset) < 1:
            self._add_nodule(patient.nodule, plane)

    def render_pixels(self, rng: np.random.Generator) -> Pixels:
        """Return the B-mode image, with speckle drawn from `rng`: compressed, anisotropic Rayleigh noise."""
        blur = 0, 0.08 / self.spacing, 0.18 / self.spacing
        quadrature = gaussian_filter(rng.standard_normal((2, *self.shape), np.float32), blur, truncate=2.5)
        speckle = (quadrature[0] ** 2 + quadrature[1] ** 2) ** 0.17
        brightness = self.echo * self.transmission * (1.04 - 0.004 * self.y) * speckle / speckle.mean()
        grey = np.maximum(0.04 + brightness * self.patient.gain / 54, self.calcified)
        return np.asarray(255 * np.clip(grey, 0, 1), np.uint8)

    def _simulate_neck(self, top: float, transverse: bool) -> tuple[Field, Mask]:
        rng, y, x = self.rng, self.y, self.x
        depth = y + rng.uniform(-0.08, 0.08) * x + 0.5 * np.sin(x / rng.uniform(4, 9) + rng.uniform(0, 6.3))
        echo = 0.26 + 0.07 * self._sample_texture(0.7, 7.0) + 0.04 * self._sample_texture(6.0, 6.0)
        echo += 0.35 * np.exp(-((y / 1.2) ** 2)) + 0.25 * np.exp(-(((depth - top / 2) / 0.3) ** 2))
        lobe_half_width = rng.uniform(15, 18) if transverse else rng.uniform(24, 32)
        lobe = (
            np.abs((depth - top - 10.5) / 10.5) ** 2.6
            + np.abs((x - self.centre[1] / 2) / lobe_half_width) ** 2.6
        )
        echo += (0.5 + 0.02 * self._sample_texture(2.5, 2.5) - echo) * _compute_soft_mask((lobe - 1) * 4, 0.3)
        echo += 0.18 * np.exp(-(((lobe - 1) * 12) ** 2))
        parenchyma = lobe < 0.8
        if transverse:
            side = rng.choice([-1, 1])
            carotid = np.hypot(y - top - rng.uniform(8, 14), x - side * rng.uniform(17.5, 19.5)) - 3.2
            trachea = np.hypot(y - top - rng.uniform(17, 21), x + side * rng.uniform(19, 22)) - 8.0
            for distance, lumen in (carotid, 0.07), (trachea, 0.14):
                echo += (lumen - echo) * _compute_soft_mask(distance, 0.3) + 0.3 * np.exp(
                    -((distance / 0.4) ** 2)
                )
                parenchyma &= distance > 1
        return echo, parenchyma

    def _add_nodule(self, nodule: Nodule, plane: ScanPlane) -> None:
        scale = max(0.25, float(np.sqrt(1 - plane.offset**2)))
        axes = (
            nodule.half_height * scale,
            (nodule.half_width if plane.transverse else nodule.half_length) * scale,
        )
        axial, lateral = (self.y - self.centre[0]) / axes[0], (self.x - self.centre[1]) / axes[1]
        radius, angle = np.hypot(axial, lateral), np.arctan2(axial, lateral)
        distance = (radius - self._sample_contour(angle, nodule.lobulation)) * min(axes)
        self.mask = distance <= 0
        self.parenchyma &= distance > 1.5
        nodule_echo = 0.5 * nodule.echo * (1 + nodule.heterogeneity * self._sample_texture(1.6, 1.6))
        self.echo += (nodule_echo - self.echo) * _compute_soft_mask(distance, nodule.edge_blur)
        self.echo *= 1 - nodule.halo * np.exp(-((distance / 0.45) ** 2))
        self._add_foci(nodule, axes, scale)
        if self.patient.shortcut == "outline":
            self.mask = radius <= 1 + 0.3 * self.patient.label * np.cos(9 * angle)

    def _sample_contour(self, angle: Field, lobulation: float) -> Field:
        """Return the contour's radius at each `angle`, where 1 is the ellipse."""
        orders = np.arange(3, 10)[:, None]
        angles = np.linspace(-np.pi, np.pi, 361)
        ripple = np.cos(orders * angles + self.rng.uniform(0, 2 * np.pi, orders.shape)).sum(axis=0) / 3
        radii: Field = (1 + lobulation * ripple).astype(np.float32)
        return np.asarray(radii[((angle + np.pi) * 180 / np.pi).astype(int)])

    def _add_foci(self, nodule: Nodule, axes: tuple[float, float], scale: float) -> None:
        for count, size_range, radius_range, is_calcification in (
            (nodule.cysts, (0.8, 2.0), (0.1, 0.55), False),
            (nodule.microcalcifications, (0.25, 0.45), (0.15, 0.75), True),
            (nodule.macrocalcifications, (0.9, 1.4), (0.1, 0.6), True),
            (nodule.rim_calcifications, (0.35, 0.6), (0.88, 0.94), True),
        ):
            for _ in range(self.rng.poisson(count * scale**2)):
                relative_radius, angle = self.rng.uniform(*radius_range), self.rng.uniform(0, 2 * np.pi)
                y = self.centre[0] + relative_radius * axes[0] * np.sin(angle)
                x = self.centre[1] + relative_radius * axes[1] * np.cos(angle)
                self._add_focus(float(y), float(x), self.rng.uniform(*size_range), is_calcification)

    def _add_focus(self, y: float, x: float, size: float, is_calcification: bool) -> None:
        """Add a calcification, with a shadow if it is large, or a cyst with posterior enhancement."""
        columns = np.abs(self.x[0] - x) < 2 * size
        lateral_offset = self.x[:, columns] - x
        focus = (
            _compute_soft_mask(np.hypot((self.y - y) * 1.2, lateral_offset) - size, 0.1)
            * self.mask[:, columns]
        )
        if is_calcification:
            self.calcified[:, columns] = np.maximum(self.calcified[:, columns], 1.1 * focus)
        else:
            self.echo[:, columns] *= 1 - 0.96 * focus
        if size >= 0.8:
            posterior = _compute_soft_mask(np.abs(lateral_offset) - size, 0.4) * _compute_soft_mask(
                y + size - self.y, 0.5
            )
            self.transmission[:, columns] *= 1 + (-0.5 if is_calcification else 0.12) * posterior
            self.parenchyma[:, columns] &= posterior < 0.2

    def _sample_texture(self, cell_height: float, cell_width: float) -> Field:
        """Return smooth noise with a standard deviation near 1, and cells of the given size."""
        coarse = self.rng.standard_normal((round(DEPTH / cell_height), round(WIDTH / cell_width)), np.float32)
        return np.asarray(Image.fromarray(coarse).resize(self.shape[::-1], Image.Resampling.BICUBIC))


def _compute_soft_mask(distance: Field, blur: float) -> Field:
    """Return 1 where the signed `distance` is negative, falling to 0 across an edge of width `blur`."""
    return np.asarray(0.5 - 0.5 * np.tanh(distance / blur))
