"""The MONAI Label app. Import this package before `monailabel`."""

import sys

import pydicom.uid

UPLOAD_DIRECTORY = "uploads"
"""The temporary directory, inside the app's own, for what clients send."""

# Label imports pydicom-seg, which imports a module that pydicom 3 has folded into `uid`.
sys.modules.setdefault("pydicom._storage_sopclass_uids", pydicom.uid)
