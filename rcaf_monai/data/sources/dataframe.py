"""A manifest that is given as a pandas DataFrame."""

from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from rcaf_monai.data.sources.cells import MISSING
from rcaf_monai.data.sources.column_inference import infer_column
from rcaf_monai.data.sources.manifest_columns import COLUMNS_BY_KEY
from rcaf_monai.data.sources.manifest_rows import MASK_SEPARATOR, NO_NODULE_MASK
from rcaf_monai.data.sources.table import normalize_column_name
from rcaf_monai.errors import InputError
from rcaf_monai.files import write_csv

_PATH_COLUMNS = ("image", "mask", "parenchyma")


def write_dataframe_manifest(rows: pd.DataFrame, path: Path) -> None:
    """Write a manifest in which each relative path has been joined to the working directory.

    Args:
        rows: a row for each image. A named index counts as a column.
        path: the CSV file to write.
    """
    index_names = [name for name in rows.index.names if name is not None and name not in rows.columns]
    rows = rows.reset_index(index_names) if index_names else rows
    # pandas stores integers as floats if one is missing; `convert_dtypes` restores them, so 7.0 is the id 7.
    texts = rows.rename(columns=str).convert_dtypes().astype("string").fillna("").astype(object)
    if texts.columns.has_duplicates:
        title = texts.columns[texts.columns.duplicated()][0]
        raise InputError(f"the DataFrame has more than one {title} column.", "Remove or rename all but one.")
    for title in texts.columns:
        if _is_path_column(title, texts[title].tolist()):
            texts[title] = texts[title].map(_make_absolute)
    write_csv(path, texts)


def _is_path_column(title: str, texts: Sequence[str]) -> bool:
    if name := COLUMNS_BY_KEY.get(normalize_column_name(title)):
        return name in _PATH_COLUMNS
    match = infer_column(title, texts, needs_labels=False)
    return match is not None and match.is_readable and match.column in _PATH_COLUMNS


def _make_absolute(cell: str) -> str:
    if cell.strip().casefold() in (*MISSING, NO_NODULE_MASK):
        return cell
    names = [cell] if Path(cell).is_file() else cell.split(MASK_SEPARATOR)
    return MASK_SEPARATOR.join(str(Path(name.strip()).absolute()) for name in names if name.strip())
