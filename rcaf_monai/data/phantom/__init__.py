"""Simulated B-mode thyroid ultrasound with known masks and diagnoses. It is no evidence about patients."""

from rcaf_monai.data.phantom.cohort import write_phantom
from rcaf_monai.data.phantom.simulate import simulate_frames, simulate_nodule_free, simulate_sweep

__all__ = ["simulate_frames", "simulate_nodule_free", "simulate_sweep", "write_phantom"]
