"""The table of inference tasks, behind Label's interface."""

from collections.abc import Callable

from monailabel.interfaces.tasks.infer_v2 import InferTask, InferType

from rcaf_label.cvat import build_annotations
from rcaf_label.exam_tasks import measure_features, predict_risk
from rcaf_label.mask_file import write_result_mask
from rcaf_label.mask_tasks import correct_masks, propose_masks, refine_label
from rcaf_label.models import Models
from rcaf_label.slicer import write_markups
from rcaf_label.task_types import TaskInput, TaskOutput
from rcaf_monai.files import JsonObject, to_json_compatible
from rcaf_monai.inference.outliner import Outliner

LABEL_NAME = "nodule"
LABELS = {LABEL_NAME: 1}


class Task(InferTask):
    """One task function, behind Label's interface.

    Args:
        kind: Label's task type, which selects the panel of 3D Slicer that offers it.
        description: the text that clients show.
        function: computes the result.
        is_available: returns whether the task has its model, without a download.
        unavailable_fix: how to make the task available.
        gives_mask: whether the result has a mask.
    """

    def __init__(
        self,
        kind: InferType,
        description: str,
        function: Callable[[TaskInput], TaskOutput],
        is_available: Callable[[], bool] = lambda: True,
        unavailable_fix: str = "",
        gives_mask: bool = True,
    ) -> None:
        # Slicer runs the first task that has labels on each new image. It cannot clear a slice with the
        # empty result of a two-dimensional click task, but replaces the mask with a three-dimensional one's.
        labels = LABELS if kind == InferType.SEGMENTATION else None
        super().__init__(kind, labels, 3 if kind == InferType.DEEPGROW else 2, description)
        self.function, self.is_available = function, is_available
        self.unavailable_fix, self.gives_mask = unavailable_fix, gives_mask

    def is_valid(self) -> bool:
        """Whether the task can run now."""
        return self.is_available()

    def __call__(self, request: JsonObject) -> tuple[str | None, JsonObject]:
        task_input: TaskInput = request["task_input"]
        output = self.function(task_input)
        values: JsonObject = to_json_compatible(output.values)
        if output.mask is None:  # Slicer sets `result_extension`, and fails on a reply without a file
            needs_file = "result_extension" in request
            return write_markups(output.captions, task_input) if needs_file else None, values
        annotations = build_annotations(output.mask, task_input.grid, LABEL_NAME)
        path = write_result_mask(output.mask, task_input.sample, request)
        return path, values | {"label_names": LABELS, "annotations": annotations}


def build_tasks(models: Models) -> dict[str, Task]:
    """Return the tasks by name. `scribbles` is the only type to which Slicer sends the mask on screen.

    Args:
        models: the app's models.
    """
    return {
        **_build_segmenter_tasks(
            "",
            "the given segmenter",
            lambda: models.given_outliner,
            lambda: models.has_given_outliner,
            "Start the app with --segmenter, or with a --bundle that carries one.",
        ),
        **_build_segmenter_tasks(
            "_trained",
            "the segmenter last trained here",
            lambda: models.trained_outliner,
            lambda: models.latest_run is not None,
            "Submit some labels, then train `segmenter`.",
        ),
        "refine": Task(InferType.SCRIBBLES, "Move each contour to the nearest edges", refine_label),
        "risk": Task(
            InferType.SCRIBBLES,
            "Risk, size and TI-RADS level of each nodule of the exam",
            lambda task_input: predict_risk(task_input, models.predictor),
            gives_mask=False,
        ),
        "features": Task(
            InferType.SCRIBBLES,
            "Size, features and subtype votes of the exam's labelled nodule",
            lambda task_input: measure_features(task_input, models.subtype_model),
            gives_mask=False,
        ),
    }


def _build_segmenter_tasks(
    suffix: str,
    segmenter_name: str,
    get_outliner: Callable[[], Outliner | None],
    is_available: Callable[[], bool],
    unavailable_fix: str,
) -> dict[str, Task]:
    """Return `propose` and `click` for one segmenter, with `suffix` after their names."""

    def build_task(
        kind: InferType, description: str, function: Callable[[TaskInput, Outliner], TaskOutput]
    ) -> Task:
        def run_function(task_input: TaskInput) -> TaskOutput:
            outliner = get_outliner()
            assert outliner is not None
            return function(task_input, outliner)

        return Task(kind, f"{description} {segmenter_name}", run_function, is_available, unavailable_fix)

    return {
        f"propose{suffix}": build_task(InferType.SEGMENTATION, "Segment nodules with", propose_masks),
        f"click{suffix}": build_task(
            InferType.DEEPGROW, "Add or remove nodules by click, with", correct_masks
        ),
    }
