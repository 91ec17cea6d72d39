"""Writers of PACS exports and pathology tables, and a runner of `rcaf import`."""

import csv
from dataclasses import dataclass
from pathlib import Path

import pandas as pd
from pydicom.uid import generate_uid

from rcaf_monai.cli import main
from tests.data.samples import build_dicom, make_speckle, save_dicom

SHAPE = make_speckle(0).shape


def write_exported_study(export, patient_id, accession, date="20240304", images=({},), **tags):
    """Write a file for each mapping of attributes in `images`, under names that repeat in every study."""
    study_uid = generate_uid(entropy_srcs=[patient_id, accession, date, str(tags)])
    tags = {
        "PatientID": patient_id,
        "PatientName": "Doe^Jane",
        "PatientBirthDate": "19700601",
        "AccessionNumber": accession,
        "StudyDate": date,
        "StudyInstanceUID": study_uid,
        "SeriesInstanceUID": generate_uid(entropy_srcs=[study_uid]),
    } | tags
    paths = []
    for number, image_tags in enumerate(map(dict, images), 1):
        pixels = image_tags.pop("pixels", make_speckle(int(study_uid[-6:]) + number))
        identity = {
            "InstanceNumber": number,
            "SOPInstanceUID": generate_uid(entropy_srcs=[study_uid, str(number)]),
        }
        path = export / patient_id / (accession or date) / f"IM{number:06d}"
        paths.append(save_dicom(path, build_dicom(pixels, **tags | identity | image_tags)))
    return paths


def write_rows(path, rows):
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows(rows)
    return path


def read_text_table(path):
    return pd.read_csv(path, dtype=str, keep_default_na=False)


@dataclass
class ImportOutput:
    directory: Path

    @property
    def manifest(self):
        """The manifest, with the columns of the key."""
        rows, key = (read_text_table(self.directory / name) for name in ("manifest.csv", "id_key.csv"))
        return rows.merge(key.assign(image="images/" + key["image"]), validate="many_to_one")

    def get_labels(self, column="accession"):
        """The label of each value of a column of the key."""
        pairs = self.manifest[[column, "label"]].drop_duplicates()
        assert pairs[column].is_unique
        return dict(pairs.to_numpy())

    def get_reasons(self, kind, column="item"):
        rows = read_text_table(self.directory / "unmatched.csv").query("kind == @kind")
        return dict(zip(rows[column], rows["reason"], strict=True))


def run_import(source, table, output_directory, *options):
    main(list(map(str, ["import", source, "--labels", table, "--output_dir", output_directory, *options])))
    return ImportOutput(output_directory)
