"""`rcaf export`: copy a bundle, or the shipped model, to a directory that needs no network."""

import shutil

from rcaf_monai.artifacts.bundle_files import find_bundle_root, read_metadata
from rcaf_monai.artifacts.metadata import BundleMetadata
from rcaf_monai.config.inference import ExportConfig
from rcaf_monai.errors import InputError
from rcaf_monai.files import write_atomically


def run(config: ExportConfig) -> None:
    """Write the bundle's files into `output_dir`, which must be new or empty.

    Args:
        config: the command's options.
    """
    root, output_directory = find_bundle_root(config.bundle), config.output_dir
    model_id = read_metadata(root, None, BundleMetadata).model_id
    if output_directory.exists() and (output_directory.is_file() or any(output_directory.iterdir())):
        raise InputError(f"{output_directory} is not empty.", "Choose another --output_dir.")
    if output_directory.is_relative_to(root):
        raise InputError(f"{output_directory} is inside the bundle.", "Choose another --output_dir.")
    with write_atomically(output_directory) as directory:
        shutil.copytree(root, directory)
    print(f"Wrote model {model_id} to {output_directory}")
