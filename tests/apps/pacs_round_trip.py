"""Send studies to Orthanc, run a shell script on them twice, and open each result series in OHIF.

Usage, through `run_offline`: `python -m tests.apps.pacs_round_trip DIRECTORY`. The directory holds the images
in `scanner/` and the script `round_trip.sh`. It receives `observations.json` and a screenshot of each series.
"""

import json
import os
import subprocess
import sys
from pathlib import Path

import httpx2

from tests.apps.ohif import observe_series, open_browser, open_study
from tests.apps.orthanc import ORTHANC_URL, run_orthanc

DICOM_SETTINGS = {"DicomServerEnabled": True, "DicomModalities": {"rcaf": ["RCAF", "127.0.0.1", 11112]}}


def request_json(route):
    return httpx2.get(ORTHANC_URL + route, trust_env=False, timeout=60).raise_for_status().json()


def run_round_trip(script, directory, study_uids):
    """Return the numbers of series and instances in Orthanc afterwards."""
    directory.mkdir()
    variables = {"PACS_HOST": "127.0.0.1", "STUDY_UID": "\\".join(study_uids)}
    subprocess.run(["bash", "-eu", script], cwd=directory, env=os.environ | variables, check=True)
    statistics = request_json("/statistics")
    return statistics["CountSeries"], statistics["CountInstances"]


def observe_studies(study_uids, directory):
    """Return what OHIF shows of each result series, by patient and title, and its uncaught errors."""
    observations = {"errors": []}
    with open_browser() as page:
        page.on("pageerror", lambda error: observations["errors"].append(error.stack))
        for patient_id, study_uid in study_uids.items():
            all_series = request_json(f"/dicom-web/studies/{study_uid}/series")
            descriptions = [series.get("0008103E", {}).get("Value", [""])[0] for series in all_series]
            open_study(page, study_uid)
            for description in sorted(text for text in descriptions if text.startswith("RCAF")):
                name = f"{patient_id}-{description.split()[1]}"
                observations[name] = observe_series(page, description, directory / f"{name}.png")
    return observations


def main(directory):
    with run_orthanc(**DICOM_SETTINGS):
        subprocess.run(["storescu", "-xy", "+sd", "127.0.0.1", "4242", directory / "scanner"], check=True)
        study_uids = {
            study["PatientMainDicomTags"]["PatientID"]: study["MainDicomTags"]["StudyInstanceUID"]
            for study in request_json("/studies?expand")
        }
        counts = [
            run_round_trip(directory / "round_trip.sh", directory / name, study_uids.values())
            for name in ("first", "second")
        ]
        observations = observe_studies(study_uids, directory) | {"counts": counts}
    (directory / "observations.json").write_text(json.dumps(observations))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
