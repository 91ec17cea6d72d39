"""`rcaf compare`: paired differences between finished runs, on the exams that all of them scored."""

import sys
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from rcaf_monai.artifacts.run_directory import RunRecord, open_run_directory
from rcaf_monai.config.analysis import CompareConfig
from rcaf_monai.data.cohort import Cohort
from rcaf_monai.data.issues import DataRequirements, merge_errors
from rcaf_monai.data.opening import read_cohort_index
from rcaf_monai.data.sources.clinical_columns import find_clinical_column
from rcaf_monai.errors import InputError
from rcaf_monai.evaluation.clinical import compare_clinically, has_tirads_labels
from rcaf_monai.evaluation.clinical_scores import ClinicalScore, read_clinical_score
from rcaf_monai.evaluation.clinical_variables import ClinicalVariables, read_clinical_variables
from rcaf_monai.evaluation.pairing import build_score_table, compare_score_tables
from rcaf_monai.files import read_json, unescape_formula, write_csv
from rcaf_monai.reporting.classification.clinical import build_clinical_tables
from rcaf_monai.reporting.classification.comparison import build_comparison_table, write_comparison_report

_RUN_FIX = "Give the --output_dir of a finished rcaf train or rcaf evaluate."


def run(config: CompareConfig) -> None:
    """Compare each run with the first and with the clinical data, and write the tables and `report.html`.

    Args:
        config: the command's settings.
    """
    titles = _name_runs(config.runs)
    runs = {name: _read_scores(path, config.split) for name, path in zip(titles, config.runs, strict=True)}
    tables, clinical = dict(runs), {}
    score, variables = _read_clinical_data(config) if config.score or config.clinical else (None, None)
    if score:
        name = f"{config.score} (column)"
        tables[name], titles[name] = score.table, name
    comparison = compare_score_tables(tables, config.resamples, config.seed)
    if variables:
        for name, table in runs.items():
            is_shared = np.all([table.index.isin(other.index) for other in runs.values()], axis=0)
            rows = table[is_shared].rename(columns={"score": "probability"}).reset_index()
            clinical[name] = compare_clinically(rows, score, variables, config.resamples, config.seed)
    synthetic = any(read_json(path / "metrics.json").get("synthetic") for path in config.runs)
    with open_run_directory(config.output_dir, "compare", config) as output:
        output.begin()
        outputs = {"comparison.csv": build_comparison_table(comparison), **build_clinical_tables(clinical)}
        for file_name, table in outputs.items():
            write_csv(output.path / file_name, table.assign(split=config.split, synthetic=synthetic))
        write_comparison_report(
            output.path / "report.html", comparison, titles, config.split, clinical, synthetic=synthetic
        )
    print(f"Compared on {comparison.counts.exams:,} shared exams: {output.path / 'report.html'}")


def _name_runs(directories: Sequence[Path]) -> dict[str, str]:
    """Map each run's name in `comparison.csv` to its title in the report, which has no parent directory."""
    paths = [directory.resolve() for directory in directories]
    if len({path.name for path in paths}) == len(paths):
        return {path.name: path.name for path in paths}
    return {
        f"{number}: {path.parent.name}/{path.name}": f"{number}: {path.name}"
        for number, path in enumerate(paths, 1)
    }


def _read_scores(directory: Path, split: str) -> pd.DataFrame:
    path = directory / "predictions.csv"
    if not (path.is_file() and (directory / "metrics.json").is_file()):
        raise InputError(f"{directory} does not hold predictions.csv and metrics.json.", _RUN_FIX)
    try:
        cells = pd.read_csv(path, dtype=str, keep_default_na=False).map(unescape_formula)
        table = build_score_table(cells[cells["split"] == split])
    except (KeyError, ValueError) as error:
        raise InputError(f"{path} is not as rcaf wrote it ({error!r}).", _RUN_FIX) from error
    if table.index.has_duplicates:
        raise InputError(
            f"{path} lists patient {table.index[table.index.duplicated()][0][0]} twice.", _RUN_FIX
        )
    if table.empty:
        other_split = "test" if split == "development" else "development"
        raise InputError(f"{path} has no {split} exams.", f"Compare with --split {other_split}.")
    return table


def _find_dataset(directory: Path) -> Path:
    """Return the data that a run read. A phantom cohort is inside the run directory."""
    recorded_path = RunRecord.read(directory).settings.get("dataset_dir")
    path = Path(recorded_path) if recorded_path else next(directory.glob("phantom-*"), directory)
    if not path.exists():
        raise InputError(
            f"{directory} was made from {path}, which no longer exists.",
            "Give its new path as --dataset_dir.",
        )
    return path


def _read_clinical_data(config: CompareConfig) -> tuple[ClinicalScore | None, ClinicalVariables]:
    """Read the score and the variables, and print a warning for each value that cannot be used."""
    # A level column is kept without being requested, and may be absent if there are descriptors.
    score_columns = [name for name in [config.score] if name and find_clinical_column(name) != "level"]
    path = config.dataset_dir or _find_dataset(config.runs[0])
    cohort = _read_cohort(path, (*score_columns, *config.clinical))
    variables, score = read_clinical_variables(cohort.exams, config.clinical), None
    warnings = [error.single_line for error in variables.errors]
    if config.score:
        score = read_clinical_score(cohort.exams, config.score, config.cut_point, strict=True)
        warnings += [error.single_line for error in score.errors]
        if not score.rule:
            warnings.append(
                f"{config.score} has no known biopsy rule. To compare biopsies, give --cut_point."
            )
        if has_tirads_labels(cohort):
            warnings.append("the labels are TI-RADS, so a comparison with TI-RADS is circular.")
    for warning in warnings:
        print(f"warning: {warning}", file=sys.stderr)
    return score, variables


def _read_cohort(path: Path, columns: Sequence[str]) -> Cohort:
    """Read a cohort's manifest columns, without opening any image."""
    index = read_cohort_index(path, DataRequirements(masks=False, columns=columns))
    if index is None:
        raise InputError(f"{path} is not a manifest or a known layout.", "Check --dataset_dir.")
    if index.errors and not index.public:
        raise merge_errors(str(path), index.errors)
    return index.cohort
