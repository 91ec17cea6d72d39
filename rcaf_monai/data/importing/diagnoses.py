"""From the text of a pathology result to a label.

A label is given only if every word of the text is known. An unknown word may be a negation or a hedge.
"""

import re
from collections.abc import Mapping
from pathlib import Path

from rcaf_monai.data.importing.records import Diagnosis
from rcaf_monai.data.sources import cells
from rcaf_monai.data.sources.table import normalize_column_name, read_table
from rcaf_monai.errors import InputError

DiagnosisMap = Mapping[str, int | None]
"""The user's label for each result of `normalize_diagnosis`; None excludes it."""

_INDETERMINATE = re.compile(
    r"\b(bethesda (category |class |cat )?(i|iii|iv|v|1|3|4|5)|thy ?[134][acf]?|niftp|non ?invasive"
    r"|(ft|wdt) ?ump|aus|flus|s?fn|sfm|suspici\w+|suspect\w*|atyp\w+|indeterminate|undetermined|uncertain"
    r"|(follicular|h[uü]rthle cell|oncocytic) (neoplasm|lesion)|hyalini[sz]ing trabecular|borderline"
    r"|non ?diagnostic|unsatisfactory|inadequate|insufficient|inconclusive|equivocal"
    r"|possibl[ey]|probabl[ey]|likely|favou?r\w*|suggest\w+|cannot|rule out|versus|vs)\b"
)
_CARCINOMA = r"(?:thyroid )?(?:micro ?)?(?:carcinoma|cancer|ca)"
_TYPE = r"papillary|follicular|medullary|anaplastic|poorly differentiated|oncocytic|h[uü]rthle cell"
_PHRASES = {
    "benign": r"(?:no (?:evidence of |signs? of )?|negative for |not |non ?)"
    r"(?:malignan(?:cy|t cells|t)|carcinoma|cancer)(?: (?:is )?(?:seen|identified|found))?"
    r"|benign(?: follicular)?|bethesda (?:category |class |cat )?(?:ii|2)|thy ?2c?"
    r"|(?:(?:follicular|oncocytic|h[uü]rthle cell) )?adenoma|(?:colloid|adenomatoid|adenomatous|hyperplastic)"
    r"|(?:multi ?nodular |nodular )?(?:goit(?:er|re)|hyperplasia)|follicular nodular disease|mng|cyst"
    r"|(?:(?:chronic|lymphocytic|subacute|granulomatous|hashimoto(?: ?s)?) )*thyroiditis|hashimoto(?: ?s)?",
    "malignant": rf"(?P<type>{_TYPE}) {_CARCINOMA}|(?P<acronym>[pfma]tc|pdtc)|(?P<variant>ptmc|fv ?ptc)"
    rf"|{_CARCINOMA}|(?:positive for )?malignan(?:cy|t cells|t)|lymphoma"
    r"|bethesda (?:category |class |cat )?(?:vi|6)|thy ?5",
    "neutral": r"(?:in |on |with )?(?:a |the )?background (?:of )?"
    r"(?:(?:chronic|lymphocytic|hashimoto(?: ?s)?) )*thyroiditis"
    r"|(?:classic|classical|conventional|follicular|tall cell|columnar cell|hobnail|solid|diffuse sclerosing"
    r"|oncocytic) (?:variant|subtype|type)|classic|classical|conventional|(?:minimally|widely) invasive"
    r"|consistent with(?: an?)?|thyroid|gland|nodules?|left|right|lt|rt|isthmus|bilateral|lobe|upper|lower"
    r"|mid|pole|multifocal|unifocal|of|the|in|and|with|pt[1-4][ab]?|\d+(?: \d+)? ?[cm]m",
}
_PHRASE = re.compile(
    "(?:"
    + "|".join(f"(?P<{kind}>{_PHRASES[kind]})(?: |$)" for kind in ("neutral", "benign", "malignant"))
    + ")"
)
_UNKNOWN_SYMBOL = re.compile(r"[^\w\s.,;:()\[\]/&'’–-]|[–-]\W*$|\([–-]\)")
"""Such as the hedge in `PTC?`, or the negation in `carcinoma (-)`."""
_MAP_FIX = "list it in --diagnosis_map to give it a label"


def normalize_diagnosis(text: str) -> str:
    """Return text without differences of letter case and spacing. Punctuation, as in `PTC?`, is kept.

    Args:
        text: a cell.
    """
    return " ".join(cells.normalize_text(text).split())


def parse_diagnosis(text: str) -> Diagnosis:
    """Return the label and subtype that a pathology result states, or the reason why it has no label.

    Args:
        text: a cell that is not blank.
    """
    normalized = normalize_diagnosis(text)
    words = " ".join(re.findall(r"\w+", normalized))
    if _INDETERMINATE.search(words):
        return Diagnosis(None, reason=f"the diagnosis {text!r} is indeterminate")
    matches = list(_PHRASE.finditer(words))
    labels = {int(bool(match["malignant"])) for match in matches if not match["neutral"]}
    if not labels or "".join(match[0] for match in matches) != words or _UNKNOWN_SYMBOL.search(normalized):
        return Diagnosis(None, reason=f"the diagnosis {text!r} is not recognised; {_MAP_FIX}")
    if len(labels) > 1:
        return Diagnosis(None, reason=f"the diagnosis {text!r} is both benign and malignant; {_MAP_FIX}")
    names = {"ptc" if match["variant"] else match["type"] or match["acronym"] for match in matches} - {None}
    subtypes = {cells.parse_subtype("diagnosis", name) for name in names}
    return Diagnosis(labels.pop(), subtypes.pop() if len(subtypes) == 1 else "")


def read_diagnosis_map(path: Path) -> DiagnosisMap:
    """Return the user's labels.

    Args:
        path: a CSV or xlsx file with the columns `diagnosis` and `label`.
    """
    table = read_table(path, {"diagnosis": (), "label": ()})
    keys = list(map(normalize_column_name, table.header))
    texts, words = (table.get_column(keys.index(name)) for name in ("diagnosis", "label"))
    labels: dict[str, int | None] = {}
    for (number, _), text, word in zip(table.rows, texts, words, strict=True):
        is_excluded = cells.normalize_text(word) == "exclude"
        label = cells.find_choice(word, cells.LABELS)
        if label is None and not is_excluded:
            raise InputError(
                f"{path.name} row {number}: label is {word!r}.", "Write benign, malignant or exclude."
            )
        if labels.setdefault(normalize_diagnosis(text), label) != label:
            raise InputError(f"{path.name} row {number}: {text!r} has two labels.", "Keep one of its rows.")
    return labels
