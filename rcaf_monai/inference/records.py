"""The stored forms of an exam's result. The field names are the CSV columns and JSON keys."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from typing import TYPE_CHECKING, Literal

from rcaf_monai.config.base import Pooling
from rcaf_monai.imaging.frame import Spacing

if TYPE_CHECKING:
    from rcaf_monai.inference.descriptors import Suggestion
    from rcaf_monai.quantitative.dimensions import NoduleDimensions
    from rcaf_monai.quantitative.nodule import NoduleDescription
    from rcaf_monai.quantitative.shape import NoduleSize

EXAM_RECORD_FORMAT = 1
Status = Literal["ok", "no_nodule", "refused", "failed"]


@dataclass(frozen=True)
class ExamRow:
    """An exam's result columns in `predictions.csv`. `ExamResult` describes the fields."""

    status: Status
    reason: str = ""
    probability: float | None = None
    logit: float | None = None
    spread: float | None = None
    unfamiliar: bool | None = None
    synthetic: bool = False
    decisions: Mapping[str, bool] = field(default_factory=dict)

    def to_dict(self) -> dict[str, object]:
        """Return the cells by column name, with a `decision_NAME` column for each threshold."""
        columns = asdict(self)
        del columns["decisions"]
        return columns | {f"decision_{name}": is_referred for name, is_referred in self.decisions.items()}


@dataclass(frozen=True)
class ComponentRecord:
    """A connected component of a frame's mask. `ComponentPrediction` describes the fields."""

    probability: float | None
    box: tuple[int, int, int, int]
    size: "NoduleSize | None"


@dataclass(frozen=True)
class FrameRecord:
    """A scored frame."""

    frame: str
    spacing_mm: Spacing | None
    attention: float
    lesion_share: float | None
    outlines: tuple[ComponentRecord, ...]


@dataclass(frozen=True)
class ExclusionRecord:
    """An image or frame that was not scored."""

    frame: str
    reason: str


@dataclass(frozen=True)
class ViewRecord:
    """A nodule in one pane of one frame. `NoduleView` describes the fields."""

    frame: str
    pane: int
    box: tuple[int, int, int, int]
    attention: float


@dataclass(frozen=True, kw_only=True)
class NoduleRecord:
    """A nodule of an exam. `NoduleResult` describes the fields."""

    number: int
    laterality: str
    probability: float
    logit: float
    decisions: Mapping[str, bool]
    views: tuple[ViewRecord, ...]
    dimensions: "NoduleDimensions | None"
    diameter_mm: float | None
    descriptors: Mapping[str, str]
    suggestions: "tuple[Suggestion, ...]"
    tirads: Mapping[str, int | str | None]
    warnings: tuple[str, ...]
    description: "NoduleDescription | None"


@dataclass(frozen=True, kw_only=True)
class ExamRecord:
    """An exam's JSON file, without the ids of the exam and the model. `ExamResult` describes the fields."""

    format: int = EXAM_RECORD_FORMAT
    status: Status
    reason: str
    synthetic: bool
    probability: float | None
    logit: float | None
    prevalence: float | None
    thresholds: Mapping[str, float]
    decisions: Mapping[str, bool]
    fold_probabilities: tuple[float, ...]
    spread: float | None
    unfamiliar: bool | None
    mask_source: str
    notes: tuple[str, ...]
    frames: tuple[FrameRecord, ...]
    left_out: tuple[ExclusionRecord, ...]
    nodule: "NoduleDescription | None"
    pooling: Pooling
    nodules: tuple[NoduleRecord, ...]
