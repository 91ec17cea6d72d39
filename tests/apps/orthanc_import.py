"""Start Orthanc, store an export in it, and run `rcaf import` on its DICOMweb service.

Usage, through `run_offline`: `python -m tests.apps.orthanc_import EXPORT [IMPORT OPTIONS]`.
"""

import sys
from pathlib import Path

import httpx2

from rcaf_monai.cli import main
from rcaf_monai.data.importing import dicomweb
from tests.apps.orthanc import ORTHANC_URL, run_orthanc

if __name__ == "__main__":
    with run_orthanc():
        for path in Path(sys.argv[1]).rglob("IM*"):
            url = f"{ORTHANC_URL}/instances"
            httpx2.post(url, content=path.read_bytes(), trust_env=False, timeout=60).raise_for_status()
        dicomweb.PAGE_SIZE = 2
        main(["import", f"{ORTHANC_URL}/dicom-web", *sys.argv[2:]])
