"""Simulated predictions tables, whose true metrics are known."""

import numpy as np
import pandas as pd
from scipy.special import logit, ndtri

from rcaf_monai.evaluation.rule import DecisionRule

PREVALENCE = 0.35
IDENTITY_RULE = DecisionRule(1.0, 0.0, {"youden": PREVALENCE}, PREVALENCE)


def compute_separation(auc):
    """Return the distance between two unit normal distributions that gives this ROC-AUC."""
    return np.sqrt(2) * ndtri(auc)


def simulate_predictions(seed, patients=200, auc=0.85, prevalence=PREVALENCE, exams=1, split="development"):
    """Return perfectly calibrated logits; each patient has `exams` of them, correlated at 0.8."""
    rng = np.random.default_rng(seed)
    patient_indices = np.repeat(np.arange(patients), exams)
    labels = (rng.random(patients) < prevalence).astype(int)
    folds = np.argsort(np.argsort(labels, kind="stable")) % 5
    patient_noise = rng.normal(size=patients)[patient_indices]
    noise = np.sqrt(0.8) * patient_noise + np.sqrt(0.2) * rng.normal(size=len(patient_indices))
    distance = compute_separation(auc)
    ids = [f"{split[0]}{index:03}" for index in patient_indices]
    return pd.DataFrame(
        {
            "patient_id": ids,
            "exam_id": np.tile(np.arange(exams), patients).astype(str) if exams > 1 else "",
            "lesion_id": "",
            "group": ids,
            "split": split,
            "fold": folds[patient_indices] if split == "development" else None,
            "label": labels[patient_indices],
            "logit": distance * (noise + distance * (labels[patient_indices] - 0.5)) + logit(prevalence),
        }
    )
