"""How the features agree with the radiologists' descriptors in BrEaST and DDTI.

Run from the repository root: python -m scripts.feature_agreement BREAST DDTI SPACING_CSV OUTPUT_DIR

BREAST is a manifest with the columns shape, margin, echogenicity and calcifications. DDTI has no pixel
spacing, so SPACING_CSV gives estimates (image, spacing_mm); the manifest made from them is saved as
OUTPUT_DIR/ddti/manifest.csv. Each comparison, and its direction, was fixed before any was computed.
"""

from dataclasses import replace
from pathlib import Path

import fire
import pandas as pd
from scipy.stats import bootstrap, mannwhitneyu

from rcaf_monai.data.opening import open_cohort
from rcaf_monai.data.sources.manifest import write_manifest
from rcaf_monai.quantitative.settings import DEFAULTS
from rcaf_monai.quantitative.tables import build_frame_table

MARGIN = ("gradient_mean", "profile_mean", "kl_divergence")
FLUID = ("cystic_area_pct", "anechoic_area_pct")
ECHO = ("echogenicity_mean",)

# descriptor, the values (a regular expression) where the feature should be higher and lower, the features
BREAST = [
    ("shape", "oval|round", "irregular", ("circularity",)),
    ("shape", "irregular", "oval|round", ("perimeter_area_ratio", "aspect_ratio")),
    ("margin", "circumscribed", ".*indistinct", MARGIN),
    ("echogenicity", "isoechoic|hyperechoic", "hypoechoic", ECHO),
    (
        "echogenicity",
        "heterogeneous",
        "hypoechoic|isoechoic|hyperechoic",
        ("echogenicity_std", "entropy_mean"),
    ),
    ("echogenicity", "anechoic|complex.*", "hypoechoic|isoechoic|hyperechoic", FLUID),
    ("calcifications", "in a mass", "no", ("calcified_area_pct",)),
]
DDTI = [
    ("margins", "well defined.*", "spiculated|.*lobulated", ("circularity",)),
    ("margins", "well defined.*", "ill.*", MARGIN),
    ("echogenicity", "iso.*|hyper.*", ".*hypo.*", ECHO),
    ("composition", ".*cystic", "solid", FLUID),
    ("calcifications", "micro.*", "non", ("microcalc_density",)),
    ("calcifications", "macro.*", "non", ("macrocalc_density",)),
    ("calcifications", "m.cro.*", "non", ("calcified_area_pct",)),
]


def attach_spacing(cohort, estimates):
    """Return the cohort with the estimated spacing on every frame that has one."""
    spacing = {row.image: (row.spacing_mm,) * 2 for row in pd.read_csv(estimates).itertuples()}
    exams = [
        replace(exam, samples=tuple(replace(s, spacing=spacing.get(s.image.name)) for s in exam.samples))
        for exam in cohort.exams
    ]
    return replace(cohort, exams=tuple(exams))


def compute_auc(higher, lower, axis=-1):
    """Return the probability that a patient of the first kind has the higher value."""
    return mannwhitneyu(higher, lower, axis=axis).statistic / (higher.shape[axis] * lower.shape[axis])


def print_agreement(name, cohort, comparisons):
    """Print the amount of refinement and one table row for each comparison, on each patient's mean."""
    frames = build_frame_table(cohort.exams, DEFAULTS, Path())
    patients = frames.groupby("patient_id").mean(numeric_only=True)
    descriptors = pd.DataFrame({exam.patient_id: exam.samples[0].columns for exam in cohort.exams}).T
    dice = frames["refinement_dice"].dropna()
    size_correlation = patients["perimeter_area_ratio"].corr(patients["area_mm2"] ** -0.5, method="spearman")
    print(f"\n{name}: {len(patients)} patients, {len(frames)} frames")
    print(f"Refinement Dice {dice.mean():.3f} ± {dice.std():.3f} on {len(dice)} frames")
    print(f"Rank correlation of perimeter_area_ratio with 1/sqrt(area): {size_correlation:.3f}")
    print(
        f"Patients with any calcification found: {(patients['calcified_area_pct'].dropna() > 0).mean():.0%}"
    )
    for column, higher, lower, features in comparisons:
        for feature in features:
            groups = [
                patients[feature][descriptors[column].str.fullmatch(w)].dropna().to_numpy()
                for w in (higher, lower)
            ]
            low, high = bootstrap(
                groups, compute_auc, n_resamples=2000, method="percentile", rng=0
            ).confidence_interval
            cells = f"{column}: {higher} > {lower}", feature, f"{len(groups[0])} / {len(groups[1])}"
            print(*cells, f"{compute_auc(*groups):.2f} ({low:.2f} to {high:.2f})", sep="\t")


def main(breast, ddti, spacing_csv, output_dir):
    def open_descriptor_cohort(path, comparisons):
        return open_cohort(path, labels=False, columns=sorted({row[0] for row in comparisons}))

    print_agreement("BrEaST", open_descriptor_cohort(breast, BREAST), BREAST)
    ddti_cohort = attach_spacing(open_descriptor_cohort(ddti, DDTI), spacing_csv)
    write_manifest(ddti_cohort, Path(output_dir) / "ddti" / "manifest.csv")
    print_agreement("DDTI", ddti_cohort, DDTI)


if __name__ == "__main__":
    fire.Fire(main)
