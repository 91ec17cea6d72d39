"""The app: our tasks under Label's interfaces."""

from contextlib import nullcontext
from pathlib import Path
from typing import Any

from monailabel.config import settings
from monailabel.interfaces.app import MONAILabelApp
from monailabel.interfaces.tasks.infer_v2 import InferType

from rcaf_label import UPLOAD_DIRECTORY
from rcaf_label.exam_tasks import score_exam
from rcaf_label.learning import SegmenterTrainTask, UncertaintyStrategy
from rcaf_label.mask_file import create_result_path
from rcaf_label.models import Models
from rcaf_label.slicer import merge_scribbles
from rcaf_label.store import CheckedDatastore, find_image
from rcaf_label.task_types import TaskInput
from rcaf_label.tasks import LABELS, Task, build_tasks
from rcaf_monai import __version__
from rcaf_monai.config.segmenter_components import SegmenterComponents
from rcaf_monai.data.sources.label import WORK_DIRECTORY, Datastore
from rcaf_monai.errors import InputError, exit_on_input_error
from rcaf_monai.files import JsonObject
from rcaf_monai.reporting.exam.page import write_exam_page


class ThyroidApp(MONAILabelApp):
    """Start it with `python -m rcaf_label`, which closes the server to all but this computer's programs.

    Args:
        app_dir: the app's working directory, inside the datastore.
        studies: the directory of images.
        conf: the command's options, as text.
    """

    def __init__(self, app_dir: str, studies: str, conf: dict[str, str]) -> None:
        self.models = Models(conf, Path(studies, WORK_DIRECTORY, "segmenters"))
        super().__init__(app_dir, studies, conf, "rcaf-monai", version=__version__, labels=list(LABELS))

    def validate_options(self) -> None:
        """Raise `InputError` for an invalid datastore or option now, and not at the first request."""
        Datastore(Path(self.studies)).validate_index()
        self.models.load_given_models()
        if "train_config" in self.conf:
            SegmenterComponents.load(self.conf["train_config"])

    def init_datastore(self) -> CheckedDatastore:
        """A local directory."""
        return CheckedDatastore(self.studies, settings.MONAI_LABEL_DATASTORE_AUTO_RELOAD)

    def init_infers(self) -> dict[str, Task]:
        """Our tasks."""
        return build_tasks(self.models)

    def init_trainers(self) -> dict[str, SegmenterTrainTask]:
        """The segmenter. A classifier needs diagnoses and the whole protocol of `rcaf train`."""
        return {"segmenter": SegmenterTrainTask(self.models)}

    def init_strategies(self) -> JsonObject:
        """Ours first, which makes it the clients' default."""
        return {"uncertainty": UncertaintyStrategy(self.models), **super().init_strategies()}

    def info(self) -> JsonObject:
        """Label's summary, with the unavailable tasks and how to enable them."""
        info: JsonObject = super().info()
        unavailable_tasks = {
            name: task.unavailable_fix for name, task in self._infers.items() if name not in info["models"]
        }
        lines = ["Thyroid ultrasound. Research use only.", f"Available: {', '.join(info['models'])}."]
        lines += [
            f"Unavailable: {name}. {unavailable_fix}" for name, unavailable_fix in unavailable_tasks.items()
        ]
        return info | {"description": "\n".join(lines), "unavailable": unavailable_tasks}

    def is_exam_task(self, name: str) -> bool:
        """Return whether a task gives values and no mask.

        Args:
            name: the task's name.
        """
        return name in self._infers and not self._infers[name].gives_mask

    def next_sample(self, request: JsonObject) -> JsonObject:
        """Serve an isolated copy of the image, so that 3D Slicer loads it alone.

        Args:
            request: Label's request, as a mapping.
        """
        sample: JsonObject = super().next_sample(request)
        if sample:
            self.datastore().isolate_image(sample["id"])
        return sample

    def on_save_label(self, image_id: str, label_id: str) -> JsonObject:
        """Return what the reply to a submission adds: why training will exclude the label, if it will.

        Args:
            image_id: the id of the image.
            label_id: the id of its label.
        """
        store = Datastore(Path(self.studies))
        image = find_image(store, image_id)
        if store.has_patient(image):
            return {}
        return {"warning": f"Excluded from training: {store.build_unknown_patient_error(image).single_line}"}

    def write_exam_page(self, image_id: str) -> Path:
        """Write the page of `rcaf predict` for an image's exam to a temporary file, and return its path.

        Args:
            image_id: the id of an image of the exam.
        """
        store, path = Datastore(Path(self.studies)), create_result_path(".html")
        _, result = score_exam(TaskInput(store, find_image(store, image_id)), self.models.predictor)
        write_exam_page(path, f"Exam of {image_id}", result)
        return path

    def infer(self, request: JsonObject, datastore: Any = None) -> JsonObject:
        """Run a task on an image of the datastore or an upload. Label itself would open any path.

        Args:
            request: Label's request, as a mapping.
            datastore: Label's datastore, or None for the app's own.
        """
        task = self._infers.get(request["model"])
        if task is None or not task.is_valid():
            fix = task.unavailable_fix if task else f"Choose one of {', '.join(self._infers)}."
            raise InputError(f"{request['model']} is not available.", fix)
        store, label = Datastore(Path(self.studies)), self._find_upload(request.get("label"))
        image = self._find_upload(request["image"]) or find_image(store, str(request["image"]))
        # With a click, Slicer sends the name of the selected segment as `label`.
        if request.get("label") and not label and task.type != InferType.DEEPGROW:
            raise InputError("the label must come as a file.", "Upload it in the form field `label`.")
        if label and "label_info" in request and "selected_label_name" in request:
            merge_scribbles(label, request)
        task_input = TaskInput(store, image, label, request)
        result: JsonObject = super().infer(request | {"task_input": task_input}, datastore)
        return result

    def batch_infer(self, request: JsonObject, datastore: Any = None) -> JsonObject:
        """Label would shard the images among the GPUs, and fails where there are none.

        Args:
            request: Label's request, as a mapping.
            datastore: Label's datastore, or None for the app's own.
        """
        result: JsonObject = super().batch_infer(request | {"multi_gpu": False}, datastore)
        return result

    def train(self, request: JsonObject) -> JsonObject:
        """In its own process, an input error ends in a few lines, which the task's `details` show.

        Args:
            request: Label's request, as a mapping.
        """
        with nullcontext() if self._server_mode else exit_on_input_error():
            result: JsonObject = super().train(request)
        return result

    def infer_wsi(self, request: JsonObject, datastore: Any = None) -> None:
        """Label's route for whole slides opens any path too.

        Args:
            request: Label's request, as a mapping.
            datastore: Label's datastore, or None for the app's own.
        """
        raise InputError("this app has no task for whole slides.", "Use /infer.")

    def _find_upload(self, name: Any) -> Path | None:
        """The file of this name, if it lies where the launcher has Label put what clients send."""
        path = Path(str(name))
        return (
            path
            if path.is_absolute() and path.resolve().is_relative_to(Path(self.app_dir, UPLOAD_DIRECTORY))
            else None
        )
