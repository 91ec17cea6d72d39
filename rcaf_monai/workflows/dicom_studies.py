"""The Deploy app's workflow: read DICOM files, and write reports and images for each study."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from pydicom import Dataset

from rcaf_monai.data.folders import scan_directory
from rcaf_monai.data.sources.dicom import (
    Study,
    StudyGroups,
    get_rejection_reason,
    group_instances,
    read_instance_header,
)
from rcaf_monai.errors import InputError
from rcaf_monai.files import make_safe_filename, write_atomically
from rcaf_monai.imaging.frame import Pixels
from rcaf_monai.imaging.io.dicom import read_header
from rcaf_monai.imaging.io.dicom_references import UIDS
from rcaf_monai.imaging.io.readers import open_clip
from rcaf_monai.inference.predictor import Predictor
from rcaf_monai.inference.result import ExamResult, format_refusal_reason
from rcaf_monai.reporting.dicom.measurement_report import build_measurement_report
from rcaf_monai.reporting.dicom.secondary_capture import (
    build_card_captures,
    build_overlay_captures,
    build_reason_capture,
)
from rcaf_monai.reporting.dicom.series import StudyContent
from rcaf_monai.reporting.dicom.text_report import build_text_report

_METADATA_FILE = "configs/metadata.json"


@dataclass(frozen=True)
class StudyResult:
    """The result of one study, and the DICOM files that were written for it."""

    study_uid: str
    result: ExamResult
    report_path: Path
    measurements_path: Path | None
    """None for a study without a probability."""
    summary_paths: tuple[Path, ...]
    overlay_paths: tuple[Path, ...]

    def to_dict(self) -> dict[str, object]:
        """Return the dict that `ThyroidRiskOperator` emits on its `results` port."""
        paths = {
            "report": self.report_path,
            "measurements": self.measurements_path,
            "summaries": list(self.summary_paths),
            "overlays": list(self.overlay_paths),
        }
        return {"study": self.study_uid, **self.result.to_row().to_dict(), **paths}


def list_bundles(directory: Path) -> list[Path]:
    """Return the directory if it is a bundle, and otherwise the bundles directly inside it.

    Args:
        directory: any path. The packager stores each model in a subdirectory of HOLOSCAN_MODEL_PATH.
    """
    metadata_paths = [*directory.glob(_METADATA_FILE)] or sorted(directory.glob(f"*/{_METADATA_FILE}"))
    return [path.parents[1] for path in metadata_paths]


def load_predictor(bundle: str | Path, *, demo: bool = False, **options: Any) -> Predictor:
    """Load a predictor that can score patients' images without given masks.

    Args:
        bundle: a classifier bundle that contains a segmenter: the shipped model's name, the bundle's
            directory, its run, or a directory in which it is the only bundle.
        demo: whether to accept a bundle that was trained on phantoms.
        options: keyword arguments of `Predictor.load`.
    """
    candidates = [] if Path(bundle, "run.json").exists() else list_bundles(Path(bundle))
    if len(candidates) > 1:
        raise InputError(
            f"{bundle} holds several bundles: {', '.join(path.name for path in candidates)}.",
            "Give the path of one of them.",
        )
    predictor = Predictor.load(candidates[0] if candidates else bundle, **options)
    if predictor.outliner is None:
        raise InputError(
            f"{bundle} needs {' or '.join(predictor.mask_sources)} masks, and DICOM images have none.",
            "Train a bundle that predicts its own masks: `rcaf train DATA --masks predicted`.",
        )
    if (predictor.synthetic or predictor.outliner.synthetic) and not demo:
        raise InputError(
            f"{bundle} was trained on phantoms, so its results are not valid for a patient.",
            "Give a bundle trained on real data, or add --demo.",
        )
    return predictor


def find_studies(input_directory: Path, output_directory: Path | None = None) -> StudyGroups:
    """Group the DICOM files under a directory into studies.

    Args:
        input_directory: searched at any depth.
        output_directory: the directory that results are written to; it is not searched.
    """
    if not input_directory.is_dir():
        raise InputError(
            f"{input_directory} is not a directory.", "Give a directory of ultrasound DICOM files."
        )
    listing = scan_directory(input_directory, output_directory)
    groups = group_studies(listing.files)
    return replace(groups, skipped=listing.skipped | groups.skipped)


def group_studies(files: Iterable[Path]) -> StudyGroups:
    """Group into studies the images that have all the UIDs that a result must reference.

    Args:
        files: paths of any files.
    """
    headers, skipped = {}, {}
    for file in files:
        header = read_instance_header(file)
        if header and not header.skip_reason and (keyword := _find_missing_uid(file)):
            skipped[file] = f"it has no {keyword}, so no result can refer to it"
        else:
            headers[file] = header
    groups = group_instances(headers)
    return replace(groups, skipped=groups.skipped | skipped)


def _find_missing_uid(file: Path) -> str:
    dataset = read_header(file)
    return next((keyword for keyword in UIDS if not dataset.get(keyword)), "")


def report_study(predictor: Predictor, study: Study, output_directory: Path) -> StudyResult:
    """Score a study, and write those of its DICOM results that are not yet in the output directory.

    Args:
        predictor: the result of `load_predictor`.
        study: one of the studies from `group_studies`.
        output_directory: the parent of the study's directory, which is named after its StudyInstanceUID.
    """
    reasons = {
        file: get_rejection_reason(header.modality, "") or header.unsupported_reason
        for file, header in study.headers.items()
    }
    accepted_files = [file for file, reason in reasons.items() if not reason]
    excluded = tuple((file.name, reason) for file, reason in (reasons | study.copy_reasons).items() if reason)
    if accepted_files:
        result = _score_files(predictor, accepted_files)
        result = replace(result, left_out=result.left_out + excluded)
    else:
        result = predictor.build_unscored_result("refused", format_refusal_reason(excluded[0][1]))
    files = accepted_files or list(study.headers)
    headers, stamp = [read_header(file) for file in files], predictor.model_stamp
    content = StudyContent(result, headers, stamp["model_id"], stamp["precision"])
    return _write_results(content, files[0], output_directory / make_safe_filename(study.study_uid))


def _write_results(content: StudyContent, first_file: Path, directory: Path) -> StudyResult:
    """The report is written last, so its presence shows that the study is complete."""
    save = partial(_save_dataset, directory)
    summaries = build_card_captures(content) or [build_reason_capture(content, _read_first_frame(first_file))]
    return StudyResult(
        study_uid=str(content.headers[0].StudyInstanceUID),
        result=content.result,
        summary_paths=tuple(save("summary", capture) for capture in summaries),
        overlay_paths=tuple(save("overlay", capture) for capture in build_overlay_captures(content)),
        measurements_path=save("measurements", build_measurement_report(content)) if content.cards else None,
        report_path=save("report", build_text_report(content)),
    )


def _read_first_frame(file: Path) -> Pixels | None:
    try:
        return next(open_clip(file).decode([0])).pixels
    except InputError:
        return None


def _score_files(predictor: Predictor, files: Sequence[Path]) -> ExamResult:
    try:
        return predictor.predict(files)
    except InputError as error:
        return predictor.build_unscored_result("failed", error.single_line)


def _save_dataset(directory: Path, prefix: str, dataset: Dataset) -> Path:
    path = directory / f"{prefix}-{dataset.SOPInstanceUID}.dcm"
    if not path.exists():
        with write_atomically(path) as temporary_path:
            dataset.save_as(temporary_path, enforce_file_format=True)
    return path
