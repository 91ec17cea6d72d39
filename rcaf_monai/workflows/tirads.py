"""`rcaf tirads`: points, level, management and growth from typed descriptors. Reads no image."""

import sys
from collections import Counter
from collections.abc import Sequence

import pandas as pd

from rcaf_monai.artifacts.run_directory import open_run_directory
from rcaf_monai.config.tirads import TiradsConfig
from rcaf_monai.data.cohort import ID_COLUMNS
from rcaf_monai.data.issues import ValidationIssue, merge_errors
from rcaf_monai.errors import InputError
from rcaf_monai.files import write_csv
from rcaf_monai.tirads.findings import format_missing_names
from rcaf_monai.tirads.management import Assessment, assess_nodule
from rcaf_monai.tirads.series import GrowthResult, assess_series, format_growth_columns
from rcaf_monai.tirads.table import NoduleRecord, read_nodule_table


def run(config: TiradsConfig) -> None:
    """Write `tirads.csv`, and print the count of each recommendation.

    Args:
        config: the command's settings.
    """
    table = read_nodule_table(config.table)
    assessments = _assess_records(table.records, config)
    growth = assess_series(table.records, config.date_order)
    rows = [
        _format_row(record, assessment, growth.get(record.number))
        for record, assessment in zip(table.records, assessments, strict=True)
    ]
    with open_run_directory(config.output_dir, "tirads", config) as output:
        output.begin()
        write_csv(output.path / "tirads.csv", pd.DataFrame(rows))
    for name in table.absent_names:
        print(f"warning: {config.table.name} has no {name} column, so it counts as missing.", file=sys.stderr)
    for warning, count in Counter(row["warnings"] for row in rows if row["warnings"]).items():
        print(f"warning: in {count} of the rows: {warning}", file=sys.stderr)
    counts = Counter(assessment.recommendation for assessment in assessments)
    summary = ", ".join(f"{count:,} {name}" for name, count in sorted(counts.items()))
    print(f"Recommendations: {summary}. Wrote {output.path / 'tirads.csv'}")


def _assess_records(records: Sequence[NoduleRecord], config: TiradsConfig) -> list[Assessment]:
    """Assess every nodule, or raise one `InputError` that lists the invalid rows."""
    assessments, issues = [], []
    for record in records:
        errors, findings = list(record.errors), record.findings
        try:
            assessments.append(assess_nodule(findings.descriptors, findings.size.diameter_mm, config.system))
        except InputError as error:
            errors.append(error)
        issues += [ValidationIssue(InputError(f"{record.origin}: {e.cause}", e.fix)) for e in errors]
    if issues:
        raise merge_errors(config.table.name, issues, max_count=None)
    return assessments


def _format_row(
    record: NoduleRecord, assessment: Assessment, growth: GrowthResult | None
) -> dict[str, object]:
    diameter_mm = record.findings.size.diameter_mm
    return {
        **dict(zip(ID_COLUMNS, record.key, strict=True)),
        **assessment.to_columns(),
        "diameter_mm": diameter_mm,
        "missing": format_missing_names(record.findings.descriptors, diameter_mm),
        **format_growth_columns(growth),
        "visit": record.visit,
        "row": record.number,
        "warnings": " ".join([*assessment.warnings, growth.warning if growth else ""]).strip(),
    }
