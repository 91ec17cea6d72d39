"""Simulated runs, and a parser for their pages."""

import html
import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from rcaf_monai.artifacts.metadata import ClassifierMetadata, PrecisionCheck
from rcaf_monai.data.cohort import Cohort, Exam, Exclusion, Sample
from rcaf_monai.evaluation.analysis import analyze_cohort
from rcaf_monai.evaluation.audit import audit_shortcuts
from rcaf_monai.evaluation.calibration import Calibrator
from rcaf_monai.evaluation.history import EpochRecord
from rcaf_monai.evaluation.rule import DecisionRule
from rcaf_monai.evaluation.summary import compute_metrics
from rcaf_monai.reporting.classification.results import ClassificationReport
from tests.predictions import simulate_predictions

RULE = DecisionRule(1.0, 0.0, {"default": 0.5, "youden": 0.35, "sensitivity": 0.15}, 0.35)
MARKUP = "<script>$x$</script>"
RESAMPLES = 50
PRIVATE_FIELDS = {
    "name": "doe_cohort.csv",
    "label_kind": "histology S24-1000 (Doe)",
    "excluded": (Exclusion("doe_9.png of patient doe9", "frame", "it copies a frame of patient doe7"),),
    "notes": ("The column 'Dr Doe' is not used.",),
}
"""Cohort fields that each contain `doe`, which no shared output may show."""


def build_cohort(table):
    """Return a cohort whose exams have one or two frames, with the columns `age`, `scanner` and `name`."""
    exams = []
    for index, row in enumerate(table.itertuples()):
        columns = {
            "age": str(20 + index % 60),
            "scanner": ["A", MARKUP, ""][index % 3],
            "name": f"Doe {index}",
        }
        sample = Sample(Path(f"/data/doe_{index}.png"), mask=Path("doe_mask.png"), columns=columns)
        exams.append(
            Exam(row.patient_id, (sample,) * (1 + index % 2), row.exam_id, label=row.label, split=row.split)
        )
    return Cohort(tuple(exams), **PRIVATE_FIELDS)


def build_report(table, rule=RULE, cohort=None, **analysis_options):
    metrics = {split: compute_metrics(rows, RESAMPLES) for split, rows in table.groupby("split")}
    analysis = analyze_cohort(
        table, cohort or build_cohort(table), rule, metrics, resamples=RESAMPLES, **analysis_options
    )
    settings = {"seed": 7, "encoder_weights": "doe_weights", "segmenter": {"resume": "/home/doe/last"}}
    return ClassificationReport(
        analysis, settings | {"output_dir": "doe", "weights": "timm/resnet50.tv_in1k"}
    )


def simulate_training_run():
    """Return the predictions and the report of 160 development and 40 test patients with biased logits."""
    table = pd.concat([simulate_predictions(0, 160), simulate_predictions(1, 40, split="test")])
    table["logit"] = 2 * table["logit"] + 1
    development, calibrator = table[:160], Calibrator(True, 0.9, 0.9)
    rule = calibrator.fit(development["logit"], development["label"])
    noise = np.random.default_rng(0).normal(size=(160, 4))
    features = {"frame": noise + development[["logit"]].to_numpy(), "mask": noise, "hidden": noise}
    features["margins"] = development[["label"]].to_numpy()
    audit = audit_shortcuts(development, features, {"box": noise[:, 0]}, rule, RESAMPLES)
    history = [
        EpochRecord(
            fold,
            stage,
            epoch,
            1 / (stage * 3 + epoch + fold),
            0.7 + (stage * 3 + epoch + fold) / 80,
            epoch == 2,
        )
        for fold in range(5)
        for stage in (1, 2)
        for epoch in (1, 2, 3)
    ]
    model = ClassifierMetadata(
        synthetic=False,
        parameters=12_340_000,
        rule=rule,
        mask_sources=("expert",),
        has_segmenter=False,
        body_parts=(),
        precisions=("int8",),
        precision_checks={"int8": PrecisionCheck(96, 0.0123, 0.0004, True)},
        flops_per_frame=5_600_000_000,
    )
    table = calibrator.cross_fit(table)
    report = build_report(
        table, rule, calibrator=calibrator, audit=audit, subgroup_columns=["age", "scanner", "name"]
    )
    return table, replace(
        report, model=model, methods=["A linear model."], history=history, warnings=["A warning."]
    )


def parse_tables(page, section_title):
    """Return each table of a section as a dict from a row's first cell to its other cells."""
    section = page.split(f">{section_title}</h2>")[1].split("<h2")[0]
    tables = []
    for table in section.split("<table>")[1:]:
        rows = [re.findall(r"<t[dh]>(.*?)</t[dh]>", row) for row in re.findall(r"<tr>(.*?)</tr>", table)]
        tables.append({html.unescape(title): cells for title, *cells in rows})
    return tables


def strip_figures(page):
    """Return a page without its base64 data, in which any short text can occur by chance."""
    return re.sub(r";base64,[^\"]+", "", page)
