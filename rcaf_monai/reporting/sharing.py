"""Sections that split a run's records between `report.html`, which is shared, and `cases.html`.

A cohort's name and the reasons for exclusions can hold ids and file names, and a note can quote the manifest,
so `report.html` omits those.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Mapping
from pathlib import Path, PurePath

from rcaf_monai.data.cohort import Cohort
from rcaf_monai.evaluation.identifiers import is_path_like
from rcaf_monai.reporting.html.page import Block, Section, TableBlock

_PATH_SUFFIXES = ("_dir", "_root", "_path", "_file", "bundle")
_PUBLIC_WEIGHTS = re.compile(r"random|\w[\w.-]*/[\w.-]+")
_QUOTATION = re.compile(r"""(?<!\w)['"]""")
_PLACEHOLDER = "a local file"


def redact_setting(name: str, value: object) -> object:
    """Return a setting with a placeholder for each path or file name in it.

    Args:
        name: the option's name.
        value: a scalar, or nested lists and mappings.
    """
    if isinstance(value, Mapping):
        return {key: redact_setting(key, item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [redact_setting(name, item) for item in value]
    if isinstance(value, str):
        is_local_weights = name.endswith("weights") and not _is_public_weights(value)
        return (
            _PLACEHOLDER
            if name.endswith(_PATH_SUFFIXES) or is_path_like(value) or is_local_weights
            else value
        )
    return _PLACEHOLDER if isinstance(value, PurePath) else value


def _is_public_weights(value: str) -> bool:
    """Return whether `value` is `random` or a Hugging Face id, which a relative path can resemble."""
    return bool(_PUBLIC_WEIGHTS.fullmatch(value)) and not Path(value).exists()


def build_settings_section(settings: Mapping[str, object]) -> Section:
    """Return the table of settings, without paths and file names.

    Args:
        settings: values by option name.
    """
    rows = [(name, redact_setting(name, value)) for name, value in settings.items()]
    return Section("Settings", [TableBlock(["Setting", "Value"], rows)] if rows else [])


def build_exclusion_summary(cohort: Cohort) -> list[Block]:
    """Return paragraphs for `report.html` with the exclusion counts and the notes without user text.

    Args:
        cohort: the cohort of the run.
    """
    kinds = Counter(exclusion.kind for exclusion in cohort.excluded)
    counts = ", ".join(f"{count:,} {kind}{'s' * (count > 1)}" for kind, count in kinds.items())
    blocks: list[Block] = [
        f"Excluded: {counts}. cases.html lists them with the reasons." if kinds else "Nothing was excluded."
    ]
    patient_ids = {exam.patient_id for exam in cohort.exams}
    shareable_notes = [note for note in cohort.notes if not _has_user_text(note, patient_ids)]
    blocks += shareable_notes
    if count := len(cohort.notes) - len(shareable_notes):
        blocks.append(f"cases.html has {count:,} further note{'s' * (count > 1)} on the data.")
    return blocks


def _has_user_text(note: str, patient_ids: Collection[str]) -> bool:
    """Return whether a note has a quoted string, a path or a patient id. A bare number is a count."""
    words = re.findall(r"(?<=patient )[\w-]+|[\w-]*[^\W\d][\w-]*", note)
    return bool(_QUOTATION.search(note)) or is_path_like(note) or any(word in patient_ids for word in words)


def build_exclusion_section(cohort: Cohort) -> Section:
    """Return the section of `cases.html` with the cohort's name, its notes and every exclusion.

    Args:
        cohort: the cohort of the run.
    """
    items = defaultdict(list)
    for exclusion in cohort.excluded:
        items[exclusion.reason, exclusion.kind].append(exclusion.item)
    rows = [(reason, kind, len(names), "; ".join(names)) for (reason, kind), names in items.items()]
    table = TableBlock(["Reason", "Kind", "Count", "Items"], rows, "Excluded")
    return Section(
        "Data", [f"Source: {cohort.name}", *cohort.notes, table if rows else "Nothing was excluded."]
    )
