"""Print the table of RCAF, its baselines, the audit's controls and `plus`, on the same folds of each cohort.

python -m scripts.compare_models OUTPUT DATA... [--key value]
"""

import shutil
from collections.abc import Mapping
from pathlib import Path

import fire
import pandas as pd

from rcaf_monai.config.analysis import CompareConfig
from rcaf_monai.evaluation.bootstrap import Interval
from rcaf_monai.files import read_json
from rcaf_monai.reporting.html.page import format_interval
from rcaf_monai.workflows import compare
from rcaf_monai.workflows.recipe import run_config
from scripts.benchmark.measure import print_table

MODEL_TITLES = {
    "rcaf": "RCAF",
    "no_gate": "Fusion without the gate",
    "mean_pooling": "Mean pooling",
    "max_pooling": "Max pooling",
    "transformer_pooling": "Transformer pooling",
    "context_only": "Context only",
    "lesion_only": "Lesion only",
    "mask_channel": "Mask as a channel",
    "plus": "`plus`",
}
"""By overlay name, but for `rcaf`, which is the default config and the reference."""
PROBE_TITLES = {
    "mask": "Control: mask alone",
    "hidden": "Control: nodule hidden",
    "margins": "Control: margins alone",
}
# No bundle is kept, so its reduced precisions are not validated. Training still uses the default precision.
COMMON_SETTINGS = {"test_fraction": 0, "precision": "float32", "dtype::precision": "auto"}


def main(output_dir: str, *datasets: str, **settings: object) -> None:
    """Train every model on every cohort, and print one Markdown table.

    Args:
        output_dir: receives a subdirectory for each cohort. Finished runs in it are reused.
        datasets: the cohorts, as manifests or directories with distinct names.
        settings: settings of `train.yaml`, such as a shorter schedule, for every model but `plus`.
    """
    header, tables = ["Model"], []
    for dataset in map(Path, datasets):
        directory = Path(output_dir) / dataset.name
        _train_models(dataset, directory, settings)
        tables.append(_format_results(directory))
        header += [f"{dataset.name}: ROC-AUC", "Against RCAF", "Brier"]
    print_table(
        header, [[title, *(cell for table in tables for cell in table[title])] for title in tables[0]]
    )


def _train_models(dataset: Path, directory: Path, settings: Mapping[str, object]) -> None:
    for name in MODEL_TITLES:
        if not (directory / name / "metrics.json").exists():
            overrides = {"dataset_dir": dataset, "output_dir": directory / name, "audit": name == "rcaf"}
            overrides |= COMMON_SETTINGS | ({} if name == "plus" else dict(settings))
            run_config("train", [] if name == "rcaf" else [name], **overrides)
            shutil.rmtree(directory / name / "bundle")


def _format_results(directory: Path) -> dict[str, list[str]]:
    """Return each row's ROC-AUC, its paired difference from RCAF's, and its Brier score, by title."""
    comparison_directory = directory / "compared"
    if not (comparison_directory / "comparison.csv").exists():
        runs = [directory / name for name in MODEL_TITLES]
        compare.run(CompareConfig.parse({"runs": runs, "output_dir": comparison_directory}))
    comparison, rows = pd.read_csv(comparison_directory / "comparison.csv").set_index("run"), {}
    for name, title in MODEL_TITLES.items():
        metrics = read_json(directory / name / "metrics.json")["development"]
        rows[title] = [
            format_interval(Interval(**metrics["roc_auc"]), 2),
            "" if name == "rcaf" else _format_difference(comparison.loc[name]),
            f"{metrics['brier']['value']:.3f}",
        ]
    probes = read_json(directory / "rcaf" / "metrics.json")["audit"]["probes"]
    for name, title in PROBE_TITLES.items():
        rows[title] = [format_interval(Interval(**probes[name]), 2) if name in probes else "none", "", ""]
    return rows


def _format_difference(row: pd.Series) -> str:
    value, low, high = (row[f"roc_auc_difference{suffix}"] for suffix in ("", "_low", "_high"))
    return f"{value:+.2f} ({low:+.2f} to {high:+.2f})"


if __name__ == "__main__":
    fire.Fire(main)
