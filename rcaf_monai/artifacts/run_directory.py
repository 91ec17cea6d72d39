"""A command's output directory: resumed if unfinished, refused if it is finished or holds other work."""

import hashlib
import platform
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from importlib.metadata import version
from pathlib import Path
from typing import Self

from filelock import FileLock, Timeout

from rcaf_monai import __version__
from rcaf_monai.data.cohort import Cohort, Exam
from rcaf_monai.errors import InputError
from rcaf_monai.files import JsonObject, parse_dataclass, read_json, to_json_compatible, write_json
from rcaf_monai.output_journal import JOURNAL_FILE, OutputJournal

RUN_FORMAT = 1
RUN_FILE = "run.json"
_LOCK_FILE = ".rcaf-lock"
_RESULT_NAMES = (
    *("bundle", "cases.html", "checkpoints", "comparison.csv", "config.json", "exams", "excluded.csv"),
    *("features.csv", "manifest.csv", "masks", "metrics.json", "overlap.csv", "predictions.csv"),
    *("report.html", "shift.json", "skipped.csv", "statistics.csv", "subtype_model.skops"),
    *(
        "added_value.csv",
        "clinical.csv",
        "dicom_seg",
        "figures",
        "tables",
        "tirads.csv",
        "predictions_bare.csv",
    ),
)
_PACKAGES = ("monai", "torch", "pytorch-ignite", "numpy", "scipy", "scikit-learn", "scikit-image", "pillow")
_LOCATION_KEYS = ("output_dir", "dataset_dir", "bundle_root")
_CHOOSE_ANOTHER = "Choose another --output_dir, or delete that directory."


@dataclass(frozen=True)
class RunRecord:
    """The content of `run.json`."""

    format: int
    job: str
    finished: bool
    versions: dict[str, str]
    settings: JsonObject
    data: str | None = None
    """The SHA-256 of the cohort."""
    weights: str | None = None
    """The hash of the pretrained weights, or the id of the model that was applied."""
    samples: tuple[str, ...] = ()
    """A hash of each input image that an unfinished `predict` or `segment` may hold a result for."""

    @classmethod
    def read(cls, directory: Path) -> Self:
        """Read the record of a run.

        Args:
            directory: the run directory.
        """
        try:
            return parse_dataclass(cls, read_json(directory / RUN_FILE))
        except ValueError as error:
            raise InputError(
                f"{directory / RUN_FILE} is not a run record of rcaf-monai.", "Choose another directory."
            ) from error


@dataclass
class RunDirectory:
    """A locked output directory. Call one `begin` method when the input has been validated."""

    path: Path
    record: RunRecord
    journal: OutputJournal
    previous_record: RunRecord | None
    """That of an unfinished attempt in the same directory."""

    def begin(self, cohort: Cohort | None = None) -> None:
        """Claim the directory for a job that starts again after an interruption.

        Args:
            cohort: the input, if it is a cohort.
        """
        self._save_record(replace(self.record, data=hash_cohort(cohort) if cohort else None))

    def begin_resumable(self, cohort: Cohort, weights_hash: str) -> None:
        """Claim the directory for training. An earlier attempt must have had the same inputs.

        Args:
            cohort: the training cohort.
            weights_hash: the hash of the pretrained weights.
        """
        self.record = replace(self.record, data=hash_cohort(cohort), weights=weights_hash)
        self._check_same_inputs()
        self._save_record(self.record)

    def begin_retryable(self, exams: Iterable[Exam], model_id: str) -> None:
        """Claim the directory for a job with a result for each exam. It may not drop an earlier result.

        Args:
            exams: the validated exams.
            model_id: the id of the model that is applied.
        """
        self.record = replace(self.record, weights=model_id, samples=_hash_samples(exams))
        if self.previous_record and self.previous_record.samples:
            self._check_same_inputs()
            if missing := set(self.previous_record.samples) - set(self.record.samples):
                raise InputError(
                    f"{self.path} holds the results of {len(missing)} images that are not in this input.",
                    "Choose another --output_dir.",
                )
        self._save_record(self.record)

    def end_retryable(self, completed_exams: Iterable[Exam], *, allow_retry: bool) -> None:
        """Delete the unchanged outputs of an earlier attempt that this one did not write again.

        Args:
            completed_exams: the exams that have a result.
            allow_retry: leave the run unfinished, because some exams failed.
        """
        self.journal.remove_outputs(self.path, stale_only=True)
        samples = _hash_samples(completed_exams) if allow_retry else ()
        self.record = replace(self.record, samples=samples, finished=not allow_retry)

    def _save_record(self, record: RunRecord) -> None:
        self.record = record
        write_json(self.path / RUN_FILE, replace(record, finished=False))

    def _check_same_inputs(self) -> None:
        if self.previous_record is None:
            return
        old, new = self.previous_record.settings, self.record.settings
        changed_keys = [k for k in old | new if k not in _LOCATION_KEYS and old.get(k) != new.get(k)]
        if changed_keys:
            raise InputError(
                f"{self.path} holds an unfinished run with other settings: {', '.join(changed_keys)}.",
                "Repeat its command to resume it, or choose another --output_dir.",
            )
        for name in ("data", "weights"):
            if getattr(self.previous_record, name) != getattr(self.record, name):
                raise InputError(f"{self.path} holds an unfinished run with other {name}.", _CHOOSE_ANOTHER)


@contextmanager
def open_run_directory(
    path: Path, job: str, settings: object, *, editable_names: Collection[str] = ()
) -> Iterator[RunDirectory]:
    """Lock and guard an output directory, and mark the run finished if the block succeeds.

    Args:
        path: the directory.
        job: the command's name.
        settings: its config, as a dataclass or a mapping.
        editable_names: outputs that may hold changed files, which the job then keeps.
    """
    path = path.resolve()
    versions = {"rcaf-monai": __version__, "python": platform.python_version()}
    versions |= {name: version(name) for name in _PACKAGES}
    record = RunRecord(RUN_FORMAT, job, True, versions, to_json_compatible(settings))
    with _lock_directory(path):
        previous_record, journal = _read_unfinished_record(path, job), OutputJournal(path)
        with journal.activate():
            for name in _RESULT_NAMES:
                if name not in editable_names:
                    journal.check_replaceable(path / name)
            run = RunDirectory(path, record, journal, previous_record)
            yield run
            write_json(path / RUN_FILE, run.record)


def hash_cohort(cohort: Cohort) -> str:
    """Return the SHA-256 of a cohort's ids, labels, splits, pixels and masks.

    Args:
        cohort: a validated cohort.
    """
    content = [(e.key, e.label, e.subtype, e.split, e.fold, _describe_samples(e)) for e in cohort.exams]
    return hashlib.sha256(repr(content).encode()).hexdigest()


def _describe_samples(exam: Exam) -> list[object]:
    return [(sample.digest, sample.mask_source, sample.spacing) for sample in exam.samples]


def _hash_samples(exams: Iterable[Exam]) -> tuple[str, ...]:
    """One hash for each sample, so that an exam may gain a frame that was unreadable before."""
    items = (repr((exam.key, sample.digest)) for exam in exams for sample in exam.samples)
    return tuple(hashlib.sha256(item.encode()).hexdigest()[:16] for item in items)


@contextmanager
def _lock_directory(path: Path) -> Iterator[None]:
    is_new = not path.exists()
    path.mkdir(parents=True, exist_ok=True)
    try:
        lock = FileLock(path / _LOCK_FILE).acquire(timeout=0)
    except Timeout as error:
        raise InputError(
            f"another job is writing to {path}.", "Wait for it, or choose another --output_dir."
        ) from error
    try:
        with lock:
            yield
    finally:
        (path / _LOCK_FILE).unlink(missing_ok=True)
        if is_new and not any(path.iterdir()):
            path.rmdir()


def _read_unfinished_record(path: Path, job: str) -> RunRecord | None:
    if not (path / RUN_FILE).exists():
        for name in _RESULT_NAMES:
            if (path / name).exists():
                raise InputError(f"{path} already holds {name}.", "Choose another --output_dir.")
        return None
    record = RunRecord.read(path)
    if record.finished:
        raise InputError(f"{path} holds a finished run, which is never overwritten.", _CHOOSE_ANOTHER)
    if (record.format, record.job) != (RUN_FORMAT, job):
        raise InputError(f"{path} holds an unfinished run of `rcaf {record.job}`.", _CHOOSE_ANOTHER)
    if not (path / JOURNAL_FILE).exists():
        raise InputError(
            f"{path} holds an unfinished run without {JOURNAL_FILE}, the record of the files that it wrote.",
            f"Finish it with rcaf-monai {record.versions['rcaf-monai']}, or choose another --output_dir.",
        )
    return record
