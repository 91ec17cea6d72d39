"""The output of `rcaf check`: a summary for the terminal, and a contact sheet of overlays."""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from rcaf_monai.data.cohort import CLASS_NAMES, Cohort, Exam, Sample
from rcaf_monai.data.issues import ValidationResult, format_frame_title, mask_values
from rcaf_monai.data.loading import load_sample
from rcaf_monai.data.validation import map_in_parallel
from rcaf_monai.errors import InputError
from rcaf_monai.files import write_atomically
from rcaf_monai.reporting.html.page import FigureBlock, Section, TableBlock, WarningBlock, write_page
from rcaf_monai.reporting.overlay import NODULE, REFERENCE, draw_scan_overlay


def format_cohort_summary(result: ValidationResult, max_count: int | None) -> list[str]:
    """Return the lines that give the counts, notes, exclusions and warnings.

    Args:
        result: the validated cohort.
        max_count: the number of examples on the one line of each finding; None gives each item a line.
    """
    cohort = result.cohort
    lines = [f"{cohort.name}{' (synthetic)' * cohort.synthetic}"]
    lines += [f"  {title:<9} {text}" for title, text in _build_count_rows(cohort)]
    lines += [f"Note: {note}" for note in cohort.notes]
    for title, items in _group_findings(result).items():
        if max_count is None:
            lines += [f"{title} ({len(items)}):", *(f"  {item}" for item in items)]
        else:
            rest = f"; and {len(items) - max_count} more, which --list_all or --sheet lists"
            lines.append(
                f"{title} ({len(items)}): {'; '.join(items[:max_count])}{rest * (len(items) > max_count)}"
            )
    return lines


def validate_sheet_path(path: Path) -> None:
    """Raise `InputError` unless `path` is absent, or is a contact sheet exactly as it was written."""
    content = path.read_bytes() if path.is_file() else b""
    page = content[: -len(_build_checksum_comment(b""))]
    if path.exists() and content != page + _build_checksum_comment(page):
        raise InputError(
            f"--sheet {path} exists and is not an unchanged sheet of `rcaf check`, so it is not replaced.",
            "Move that file, or give --sheet another name.",
        )


def write_contact_sheet(path: Path, result: ValidationResult, max_frame_count: int) -> None:
    """Write a page with the summary and the scans with their masks.

    Args:
        path: the HTML file to write; see `validate_sheet_path`.
        result: the validated cohort.
        max_frame_count: the maximum number of scans: those with a warning, then an evenly spaced sample.
    """
    cohort = result.cohort
    warnings = {warning.frame_title: warning.error.cause for warning in result.warnings}
    frames = [(exam, sample) for exam in cohort.exams for sample in exam.samples]
    flagged_frames = [frame for frame in frames if format_frame_title(*frame) in warnings][:max_frame_count]
    other_frames = [frame for frame in frames if format_frame_title(*frame) not in warnings]
    other_count = min(max_frame_count - len(flagged_frames), len(other_frames))
    indices = np.linspace(0, len(other_frames) - 1, other_count).round().astype(int)
    shown_frames = flagged_frames + [other_frames[index] for index in indices]
    figures = map_in_parallel(
        lambda frame: _draw_figure(*frame, warnings.get(format_frame_title(*frame))), shown_frames, "Drawing"
    )
    sections = [
        Section("Cohort", [TableBlock((), _build_count_rows(cohort)), *map(WarningBlock, cohort.notes)])
    ]
    if errors := [(issue.error.cause, issue.error.fix) for issue in result.errors]:
        sections.append(Section("Errors", [TableBlock(("Cause", "Fix"), errors)]))
    if findings := [(title, ", ".join(items)) for title, items in _group_findings(result).items()]:
        sections.append(Section("Exclusions and warnings", [TableBlock(("Finding", "Location"), findings)]))
    legend = f"{len(shown_frames)} of {len(frames)} scans. Yellow is the nodule, and blue is parenchyma."
    sections.append(Section("Frames", [legend, *figures]))
    with write_atomically(path) as temporary_path:
        write_page(
            temporary_path, f"Check of {cohort.name}", sections, synthetic=cohort.synthetic, confidential=True
        )
        page = temporary_path.read_bytes()
        temporary_path.write_bytes(page + _build_checksum_comment(page))
        validate_sheet_path(path)


def _build_checksum_comment(page: bytes) -> bytes:
    return f"<!-- rcaf check sha256:{hashlib.sha256(page).hexdigest()} -->\n".encode()


def _build_count_rows(cohort: Cohort) -> list[tuple[str, str]]:
    exams = cohort.exams
    samples = [sample for exam in exams for sample in exam.samples]
    patient_count = len({exam.patient_id for exam in exams})
    labels = _format_counts(CLASS_NAMES[exam.label] for exam in exams if exam.label is not None)
    splits = _format_counts(exam.split for exam in exams if exam.split)
    masks = _format_counts(sample.mask_source for sample in samples if sample.mask is not None)
    rows = [
        ("usable", f"{patient_count} patients, {len(exams)} exams, {len(samples)} frames"),
        ("labels", f"{labels} ({cohort.label_kind})" if labels else "none"),
        ("subtypes", _format_counts(exam.subtype for exam in exams if exam.subtype)),
        ("splits", splits or "drawn by each run from split_seed"),
        ("masks", masks or "none"),
        ("spacing", f"known for {sum(sample.has_spacing for sample in samples)} of {len(samples)} frames"),
    ]
    return [(title, text) for title, text in rows if text]


def _format_counts(values: Iterable[str]) -> str:
    return ", ".join(f"{count} {value}" for value, count in sorted(Counter(values).items()))


def _group_findings(result: ValidationResult) -> dict[str, list[str]]:
    """Return the exclusions, warnings and linked patients, by reason."""
    findings: dict[str, list[str]] = defaultdict(list)
    exclusions_by_reason = defaultdict(list)
    for exclusion in result.cohort.excluded:
        exclusions_by_reason[mask_values(exclusion.reason)].append(exclusion)
    for pattern, exclusions in exclusions_by_reason.items():
        is_uniform = len({exclusion.reason for exclusion in exclusions}) == 1
        findings[f"Excluded, as {(exclusions[0].reason if is_uniform else pattern).rstrip('.')}"] += [
            exclusion.item if is_uniform else f"{exclusion.item} ({exclusion.reason.rstrip('.')})"
            for exclusion in exclusions
        ]
    for warning in result.warnings:
        findings[f"Used, but {warning.error.cause}"].append(warning.frame_title)
    patients_by_group = defaultdict(set)
    for exam in result.cohort.exams:
        patients_by_group[exam.group].add(exam.patient_id)
    for patients in patients_by_group.values():
        if len(patients) > 1:
            findings["Kept together, as they share a frame or a DICOM patient"].append(
                "patients " + " + ".join(sorted(patients))
            )
    return findings


def _draw_figure(exam: Exam, sample: Sample, warning: str | None) -> FigureBlock:
    annotated = load_sample(sample)
    masks = ((annotated.parenchyma, REFERENCE), (annotated.mask, NODULE))
    overlays = [(mask, color) for mask, color in masks if mask is not None]
    label = None if exam.label is None else CLASS_NAMES[exam.label]
    caption = ": ".join(filter(None, (format_frame_title(exam, sample), label, warning)))
    return FigureBlock(draw_scan_overlay(annotated.frame.pixels, overlays, side=240), caption)
