"""The parameters of a phantom patient and their nodule.

The image depends on the diagnosis through one number, the suspicion score. Its two distributions overlap,
which caps any observer's ROC-AUC at Φ(SEPARATION/√2) = 0.95.
"""

from dataclasses import dataclass
from typing import Literal

import numpy as np

Shortcut = Literal["margin", "outline"]
SEPARATION = 2.35
SIGN_NOISE = 1.1
"""The standard deviation of each sonographic sign about the suspicion score, so that signs can disagree."""


@dataclass(frozen=True)
class Pattern:
    """The sonographic signs of a maximally suspicious nodule of one subtype."""

    fraction: float
    """The fraction of patients with this subtype."""
    radius: float
    """Millimetres."""
    aspect: float
    """Height over width, in the transverse view."""
    echo: float
    """Brightness relative to the gland."""
    lobulation: float
    microcalcifications: float
    macrocalcifications: float
    rim_calcifications: float


PATTERNS = {
    "PTC": Pattern(0.70, 5.4, 1.30, 0.48, 0.20, 11.0, 0.1, 0.3),
    "FTC": Pattern(0.14, 7.6, 0.85, 0.60, 0.11, 1.0, 0.3, 9.0),
    "MTC": Pattern(0.16, 6.4, 1.00, 0.36, 0.15, 3.0, 3.0, 0.3),
}


@dataclass(frozen=True)
class Nodule:
    """A nodule's signs. Lengths are in millimetres, and counts are the mean number in a frame."""

    half_width: float
    half_height: float
    half_length: float
    echo: float
    lobulation: float
    edge_blur: float
    halo: float
    heterogeneity: float
    cysts: float
    microcalcifications: float
    macrocalcifications: float
    rim_calcifications: float


@dataclass(frozen=True)
class Patient:
    """One phantom patient."""

    label: int
    nodule: Nodule
    gland_depth: float
    """Millimetres from the skin."""
    gain: int
    age: int
    sex: str
    shortcut: Shortcut | None = None


def sample_patient(
    rng: np.random.Generator, label: int, subtype: str, shortcut: Shortcut | None = None
) -> Patient:
    """Draw a patient at random.

    Args:
        rng: the source of randomness.
        label: 1 for malignant, 0 for benign.
        subtype: a key of `PATTERNS`. Benign nodules have one too, so that it does not reveal the label.
        shortcut: the label leak to simulate; see `write_phantom`.
    """
    apparent_label = rng.integers(2) if shortcut == "outline" else label
    suspicion = rng.normal((apparent_label - 0.5) * SEPARATION)
    return Patient(
        label=label,
        nodule=_sample_nodule(rng, suspicion, PATTERNS[subtype]),
        gland_depth=rng.uniform(4.0, 7.5),
        gain=int(rng.integers(47, 55)),
        age=int(np.clip(rng.normal(50, 13), 18, 88)),
        sex="F" if rng.random() < 0.75 else "M",
        shortcut=shortcut,
    )


def _sample_nodule(rng: np.random.Generator, suspicion: float, pattern: Pattern) -> Nodule:
    def sample_sign(benign: float, malignant: float) -> float:
        strength = 1 / (1 + np.exp(-1.5 * (suspicion + rng.normal(0, SIGN_NOISE))))
        return float(benign + (malignant - benign) * strength)

    radius = sample_sign(6.2, pattern.radius) * rng.uniform(0.75, 1.2)
    aspect_scale = np.sqrt(sample_sign(0.58, pattern.aspect))
    return Nodule(
        half_width=radius / aspect_scale,
        half_height=radius * aspect_scale,
        half_length=radius / aspect_scale * rng.uniform(1.05, 1.3),
        echo=sample_sign(1.0, pattern.echo),
        lobulation=sample_sign(0.01, pattern.lobulation),
        edge_blur=sample_sign(0.12, 0.4),
        halo=sample_sign(0.6, 0.0),
        heterogeneity=sample_sign(0.04, 0.2),
        cysts=max(0.0, sample_sign(1.6, -0.3)),
        microcalcifications=max(0.0, sample_sign(-0.25, 1)) * pattern.microcalcifications,
        macrocalcifications=sample_sign(0, pattern.macrocalcifications),
        rim_calcifications=max(0.0, sample_sign(-0.25, 1)) * pattern.rim_calcifications,
    )
