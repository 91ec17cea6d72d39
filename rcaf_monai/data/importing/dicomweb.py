"""Downloading from a DICOMweb server the studies that a pathology table may concern."""

import hashlib
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from http import HTTPStatus
from pathlib import Path
from urllib.parse import urlsplit

import requests
import retrying
from dicomweb_client import DICOMwebClient
from pydicom import Dataset
from pydicom.dataset import FileMetaDataset
from tqdm import tqdm

from rcaf_monai.data.dicom_identity import get_identity
from rcaf_monai.data.importing.labeling import NO_ROW_REASON
from rcaf_monai.data.importing.linking import normalize_identifier
from rcaf_monai.data.importing.records import ExportedStudy, PathologyRow, Unmatched
from rcaf_monai.data.importing.studies import parse_instance
from rcaf_monai.data.sources.dicom import get_rejection_reason
from rcaf_monai.errors import InputError
from rcaf_monai.files import JsonObject, write_atomically

TOKEN_VARIABLE = "RCAF_DICOMWEB_TOKEN"
PAGE_SIZE = 100
TIMEOUT_SECONDS = 120
_LOOPBACK_HOSTS = ("localhost", "127.0.0.1")
_PERMANENT_STATUSES = (HTTPStatus.NOT_FOUND, HTTPStatus.NOT_ACCEPTABLE, HTTPStatus.GONE)


@dataclass(frozen=True)
class Download:
    """The result of `DicomwebSource.download_studies`."""

    names: dict[Path, str]
    """The SOPInstanceUID of each downloaded file."""
    skipped_studies: list[ExportedStudy]
    """The studies of which nothing was downloaded, each with its reason."""
    unmatched: list[Unmatched]


class DicomwebSource:
    """A DICOMweb server. The bearer token, if any, comes from the environment variable `TOKEN_VARIABLE`.

    Args:
        url: the root of the service, such as `https://pacs.example.org/dicom-web`.
    """

    def __init__(self, url: str) -> None:
        parts, token = urlsplit(url), os.environ.get(TOKEN_VARIABLE, "").strip()
        if "@" in parts.netloc or parts.query or not parts.hostname:
            raise InputError(
                "the DICOMweb URL has a user name, a password or a query, or has no host.",
                f"Give the root of the service; put a token in {TOKEN_VARIABLE}, and filters in --search.",
            )
        if token and parts.scheme != "https" and parts.hostname not in _LOOPBACK_HOSTS:
            raise InputError(f"{url} would send {TOKEN_VARIABLE} unencrypted.", "Use an https URL.")
        if not (token.isascii() and token.isprintable()):
            raise InputError(f"{TOKEN_VARIABLE} is not one line of ASCII text.", "Set it to the token alone.")
        self._url = parts.geturl().rstrip("/")
        headers = {"Authorization": f"Bearer {token}"} if token else None
        with self._translate_errors():
            self._client = DICOMwebClient(
                self._url, headers=headers, timeout=TIMEOUT_SECONDS, permissive_uid=True
            )

    def list_studies(self, search_filters: Mapping[str, str]) -> list[ExportedStudy]:
        """Return each study on the server, without images. One of another modality has a rejection reason.

        Args:
            search_filters: QIDO-RS matching keys, such as `StudyDate`, with their values.
        """
        search = partial(self._client.search_for_studies, search_filters=dict(search_filters))
        return list(map(_parse_study, self._search_pages(search, "StudyInstanceUID")))

    def download_studies(
        self, studies: Sequence[ExportedStudy], rows: Sequence[PathologyRow], directory: Path
    ) -> Download:
        """Download the ultrasound images of each patient whose id or accession number is in the table.

        Args:
            studies: the result of `list_studies`.
            rows: the rows of the pathology table.
            directory: where the files are written. One that is there already is not requested again.
        """
        accessions = {normalize_identifier(row.accession) for row in rows} - {""}
        named_studies = {study for study in studies if normalize_identifier(study.accession) in accessions}
        source_ids = [row.patient_id for row in rows] + [study.patient_id for study in named_studies]
        patient_ids = set(map(normalize_identifier, source_ids)) - {""}
        download = Download({}, [], [])
        for study in tqdm(studies, "Downloading", leave=False, unit="study", delay=3):
            is_requested = study in named_studies or normalize_identifier(study.patient_id) in patient_ids
            reason = study.rejection_reason or ("" if is_requested else NO_ROW_REASON)
            if not reason and not self._download_study(study, directory, download):
                reason = "the server gave no ultrasound image of it"
            if reason:
                download.skipped_studies.append(replace(study, rejection_reason=reason))
        return download

    def _download_study(self, study: ExportedStudy, directory: Path, download: Download) -> bool:
        """Add the files of a study to `download`, and return whether there are any."""
        file_count = len(download.names)
        for item in self._search_pages(
            partial(self._client.search_for_instances, study.uid), "SOPInstanceUID"
        ):
            uids = study.uid, str(item.get("SeriesInstanceUID")), str(item.SOPInstanceUID)
            path = directory / f"{hashlib.sha256(repr((self._url, uids)).encode()).hexdigest()[:32]}.dcm"
            reason = get_rejection_reason(str(item.get("Modality") or ""), "", None)
            if reason := reason or ("" if path.exists() else self._download_instance(uids, path)):
                download.unmatched.append(Unmatched("file", uids[2], reason, study.accession))
            else:
                download.names[path] = uids[2]
        return len(download.names) > file_count

    def _download_instance(self, uids: tuple[str, str, str], path: Path) -> str:
        """Write an instance in its stored transfer syntax. Return the reason if the server lacks it."""
        with self._translate_errors():
            try:
                dataset = self._client.retrieve_instance(*uids)
            except requests.HTTPError as error:
                if error.response is not None and error.response.status_code in _PERMANENT_STATUSES:
                    return f"the server lists it, but answers {error.response.status_code} to its retrieval"
                raise
        with write_atomically(path) as temporary_path:
            dataset.save_as(temporary_path)
        return ""

    def _search_pages(self, search: Callable[..., list[JsonObject]], uid_keyword: str) -> list[Dataset]:
        """Request pages until one is empty, since a server may return fewer results than the limit."""
        results: dict[str, Dataset] = {}
        offset = 0
        while True:
            with self._translate_errors():
                page = [Dataset.from_json(item) for item in search(limit=PAGE_SIZE, offset=offset)]
            if not page:
                return list(results.values())
            items = {str(item.get(uid_keyword)): item for item in page}
            if items.keys() <= results.keys():
                raise InputError(
                    f"{self._url} repeats a page of results, so the list may be incomplete.",
                    "Export the studies to a directory, and import that.",
                )
            results |= items
            offset += len(page)

    @contextmanager
    def _translate_errors(self) -> Iterator[None]:
        """Never quote the exception, whose text may hold the Authorization header."""
        try:
            yield
        except (requests.RequestException, retrying.RetryError, ValueError, TypeError, KeyError) as error:
            response = getattr(error, "response", None)
            status = type(error).__name__ if response is None else f"HTTP status {response.status_code}"
            is_denied = response is not None and response.status_code in (401, 403)
            raise InputError(
                f"the request to {self._url} failed with {status}.",
                f"Put a valid token in {TOKEN_VARIABLE}, then rerun the command to continue."
                if is_denied
                else "Check the URL, --search and the server, then rerun the command to continue.",
            ) from None


def _parse_study(item: Dataset) -> ExportedStudy:
    item.file_meta = FileMetaDataset()
    instance = parse_instance(item, Path(), "")
    stated = item.get("ModalitiesInStudy") or []
    modalities = [stated] if isinstance(stated, str) else list(stated)
    reasons = [get_rejection_reason(modality, "", None) for modality in modalities]
    return ExportedStudy(
        name=instance.header.study,
        uid=instance.header.study,
        identity=get_identity(instance.header),
        accession=instance.accession,
        study_date=instance.study_date,
        rejection_reason=f"it has no usable image: {reasons[0]}" if reasons and all(reasons) else "",
    )
