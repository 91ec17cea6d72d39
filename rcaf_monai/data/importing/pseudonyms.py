"""Pseudonyms, and `id_key.csv`, the only file that links them to the source.

A pseudonym is a hash that includes a StudyInstanceUID. It is therefore the same in every import of that
study, and cannot be computed from a list of patient ids, names or accession numbers.
"""

import hashlib
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import date
from pathlib import Path

import pandas as pd

from rcaf_monai.data.cohort import ExamKey
from rcaf_monai.data.importing.records import ExportedStudy, Instance, LabeledExam
from rcaf_monai.data.sources.table import normalize_column_name, read_table
from rcaf_monai.errors import InputError
from rcaf_monai.files import write_csv

KEY_FILE = "id_key.csv"
_PSEUDONYM_COLUMN, _SOURCE_COLUMN = "patient_id", "source_patient_id"
_DIGIT_COUNT = 12


@dataclass(frozen=True)
class PseudonymizedExam:
    """An exam with the ids and file names that the manifest gives it."""

    key: ExamKey
    source: LabeledExam
    stems: Mapping[Instance, str]
    """The file name of each image, without an extension."""


def assign_pseudonyms(
    exams: Sequence[LabeledExam], studies: Sequence[ExportedStudy], known_pseudonyms: Mapping[str, str]
) -> list[PseudonymizedExam]:
    """Return the exams in the order of their pseudonyms, which reveals nothing of the source.

    Args:
        exams: the exams to import.
        studies: every study of the export. A patient's first usable one determines the pseudonym, so that
            neither the table nor a later study changes it.
        known_pseudonyms: the result of `read_id_key`, which takes precedence.
    """
    usable_studies = [study for study in studies if study.instances]
    usable_studies.sort(key=lambda study: (study.study_date or date.max, study.uid), reverse=True)
    pseudonyms = {study.patient_id: "P" + _hash_study("patient", study) for study in usable_studies}
    pseudonyms |= known_pseudonyms
    stem_counts = Counter[str]()
    results = []
    for exam in exams:
        exam_id, stems = "E" + _hash_study("exam", exam.study), {}
        for instance in exam.instances:
            stem = f"{exam_id}-{_hash_values(exam_id, instance.header.sop_instance_uid)[:6]}"
            stem_counts[stem] += 1
            stems[instance] = stem if stem_counts[stem] == 1 else f"{stem}-{stem_counts[stem]}"
        results.append(
            PseudonymizedExam((pseudonyms[exam.study.patient_id], exam_id, exam.lesion_id), exam, stems)
        )
    return sorted(results, key=lambda exam: exam.key)


def _hash_study(kind: str, study: ExportedStudy) -> str:
    return _hash_values(kind, study.uid, study.instances[0].study_time, *study.identity)


def _hash_values(*values: str) -> str:
    return hashlib.sha256("\0".join(values).encode(errors="replace")).hexdigest()[:_DIGIT_COUNT]


def write_id_key(exams: Sequence[PseudonymizedExam], path: Path) -> None:
    """Write a row for each image, with its pseudonyms and its source.

    Args:
        exams: the imported exams.
        path: the CSV file to write.
    """
    rows = [
        {
            _PSEUDONYM_COLUMN: exam.key[0],
            "exam_id": exam.key[1],
            "image": f"{stem}.dcm",
            _SOURCE_COLUMN: exam.source.study.patient_id,
            "accession": exam.source.study.accession,
            "study_uid": exam.source.study.uid,
            "study_date": str(exam.source.study.study_date or ""),
            "source_file": instance.name,
            "table_rows": " ".join(str(row.number) for row in exam.source.rows),
        }
        for exam in exams
        for instance, stem in exam.stems.items()
    ]
    write_csv(path, pd.DataFrame(rows))


def read_id_key(path: Path) -> dict[str, str]:
    """Return the pseudonym of each PatientID in the key of an earlier import.

    Args:
        path: its `id_key.csv`.
    """
    table = read_table(path, {_PSEUDONYM_COLUMN: (), _SOURCE_COLUMN: ()})
    keys = list(map(normalize_column_name, table.header))
    source_ids, pseudonyms = (
        table.get_column(keys.index(normalize_column_name(name)))
        for name in (_SOURCE_COLUMN, _PSEUDONYM_COLUMN)
    )
    pairs = set(zip(source_ids, pseudonyms, strict=True))
    if not len(pairs) == len(set(source_ids)) == len(set(pseudonyms)):
        raise InputError(
            f"{path.name} does not pair each {_SOURCE_COLUMN} with one {_PSEUDONYM_COLUMN}.",
            "Give the file as `rcaf import` wrote it.",
        )
    return dict(pairs)
