"""What `predict` and `segment` say about the input that they could not use."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import pandas as pd

from rcaf_monai.data.cohort import ExamKey, Exclusion, format_exam_name
from rcaf_monai.errors import InputError
from rcaf_monai.files import write_csv

_MAX_LISTED_FAILURES = 5


def write_skipped_items(directory: Path, exclusions: Sequence[Exclusion]) -> None:
    """Write `skipped.csv` and say so on the terminal, if anything was skipped.

    Args:
        directory: the run directory.
        exclusions: the files, frames and exams that were not used.
    """
    if exclusions:
        rows = [(exclusion.item, exclusion.kind, exclusion.reason) for exclusion in exclusions]
        write_csv(directory / "skipped.csv", pd.DataFrame(rows, columns=["item", "kind", "reason"]))
        print(f"Skipped {len(rows)} files, frames or exams. See {directory / 'skipped.csv'}")


def raise_for_failures(reasons: Mapping[ExamKey, str], exam_count: int, table_name: str) -> None:
    """Raise an `InputError` that lists the first failed exams, if there are any.

    Args:
        reasons: why each exam failed.
        exam_count: the number of exams in the input.
        table_name: the output file that lists them all.
    """
    if reasons:
        lines = [f"{format_exam_name(key)}: {reason}" for key, reason in reasons.items()]
        raise InputError(
            "\n".join([f"{len(reasons)} of {exam_count} exams failed.", *lines[:_MAX_LISTED_FAILURES]]),
            f"Fix the files listed in {table_name}, then rerun the command.",
        )
