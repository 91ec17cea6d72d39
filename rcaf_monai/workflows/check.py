"""`rcaf check`: every issue of a cohort in one pass. Trains nothing and imports no torch."""

from pathlib import Path

import yaml

from rcaf_monai.config.analysis import CheckConfig
from rcaf_monai.data.cohort import Cohort
from rcaf_monai.data.issues import MAX_EXAMPLES, DataRequirements, merge_errors
from rcaf_monai.data.opening import find_manifest, read_cohort_index, validate_cohort
from rcaf_monai.data.splits import assign_splits
from rcaf_monai.errors import InputError
from rcaf_monai.evaluation.calibration import Calibrator
from rcaf_monai.files import JsonObject, get_resource_path
from rcaf_monai.reporting.cohort_check import format_cohort_summary, validate_sheet_path, write_contact_sheet
from rcaf_monai.reporting.forecast import format_forecast


def run(config: CheckConfig) -> None:
    """Validate a cohort, print its summary, and raise `InputError` with every error found.

    Args:
        config: the settings of `rcaf check`.
    """
    if config.sheet is not None:
        validate_sheet_path(config.sheet)
    protocol, max_count = _read_protocol(config), None if config.list_all else MAX_EXAMPLES
    calibrator = Calibrator(protocol["calibrate_intercept"], protocol["sensitivity"], protocol["confidence"])
    labels = config.labels and not _is_undiagnosed_layout(config.data)
    result = validate_cohort(config.data, DataRequirements(labels=labels, masks=config.masks))
    readiness = [] if result.errors else _format_readiness(result.cohort, protocol, calibrator)
    print("\n".join([*format_cohort_summary(result, max_count), *readiness]))
    if config.sheet is not None:
        write_contact_sheet(config.sheet, result, config.pictures)
        print(f"Wrote {config.sheet}")
    if result.errors:
        raise merge_errors(str(config.data), result.errors, max_count)


def _is_undiagnosed_layout(data: Path) -> bool:
    """Return whether `data` is a layout for segmentation alone, which is valid without diagnoses."""
    result = (
        None if find_manifest(data) else read_cohort_index(data, DataRequirements(labels=False, masks=False))
    )
    return result is not None and all(exam.label is None for exam in result.cohort.exams)


def _read_protocol(config: CheckConfig) -> JsonObject:
    """Return the defaults of `rcaf train`, with the values that `config` overrides."""
    defaults: JsonObject = yaml.safe_load((get_resource_path("configs") / "train.yaml").read_bytes())
    overrides = {key: getattr(config, key) for key in ("test_fraction", "sensitivity", "confidence")}
    return defaults | {key: value for key, value in overrides.items() if value is not None}


def _format_readiness(cohort: Cohort, protocol: JsonObject, calibrator: Calibrator) -> list[str]:
    """Return the lines that say whether a cohort without errors is large enough for the protocol."""
    if not cohort.needs_labels:
        return ["No errors. Diagnoses were not checked; `rcaf train` needs one for each exam."]
    try:
        assigned = assign_splits(
            cohort, **{key: protocol[key] for key in ("folds", "test_fraction", "split_seed")}
        )
    except InputError as error:
        return [f"No errors, but `rcaf train` would stop: {error.cause}", f"  {error.fix}"]
    is_split_given = any(exam.split or exam.fold is not None for exam in cohort.exams)
    return [*format_forecast(assigned, calibrator, is_split_given=is_split_given), "No errors."]
