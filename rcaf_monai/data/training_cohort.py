"""The cohort that a training config names: the user's data, or the phantom where there is none."""

import hashlib
from pathlib import Path
from typing import Any

from rcaf_monai.data.cohort import Cohort
from rcaf_monai.data.opening import open_cohort
from rcaf_monai.data.phantom import write_phantom
from rcaf_monai.files import JsonObject, write_atomically


def open_or_simulate_cohort(
    dataset_dir: str | Path | None, phantom: JsonObject, directory: str | Path, **requirements: Any
) -> Cohort:
    """Return the validated cohort.

    Args:
        dataset_dir: a manifest or a known layout; None for the phantom.
        phantom: the keyword arguments of `write_phantom`.
        directory: where the phantom is written, unless it is there already.
        requirements: the keyword arguments of `open_cohort`.
    """
    if dataset_dir is not None:
        return open_cohort(dataset_dir, **requirements)
    settings_hash = hashlib.sha256(repr(sorted(phantom.items())).encode()).hexdigest()[:6]
    phantom_directory = Path(directory) / f"phantom-{settings_hash}"
    if not phantom_directory.exists():
        with write_atomically(phantom_directory) as temporary_directory:
            write_phantom(temporary_directory, **phantom)
    return open_cohort(phantom_directory, **requirements)
