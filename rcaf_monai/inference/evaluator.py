"""The Ignite engine that scores exams into a predictions table."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Protocol

import pandas as pd
from ignite.engine import Engine, Events
from tqdm import tqdm

from rcaf_monai.data.cohort import ID_COLUMNS, Exam
from rcaf_monai.inference.records import ExamRow

BatchScorer = Callable[[Sequence[Exam]], Iterable[ExamRow | Mapping[str, object]]]
"""Returns the result columns of each exam of a batch, in order. They include `logit`."""

_EXAM_COLUMNS = (*ID_COLUMNS, "group", "split", "fold", "label")


class Handler(Protocol):
    """An Ignite handler."""

    def attach(self, engine: Engine) -> None:
        """Subscribe to events.

        Args:
            engine: the evaluator.
        """


class ExamEvaluator(Engine):
    """Runs one iteration for each batch of exams.

    Args:
        handlers: attached in order. On `Events.COMPLETED` they can read the engine's `table`.
    """

    def __init__(self, handlers: Sequence[Handler] = ()) -> None:
        super().__init__(self._process_batch)
        self.logger.disabled = True  # it would log each exception a second time
        self.handlers, self.table = tuple(handlers), pd.DataFrame()
        self.add_event_handler(Events.COMPLETED, self._build_table)
        for handler in handlers:
            handler.attach(self)

    def score_exams(
        self, batches: Iterable[Sequence[Exam]], score_batch: BatchScorer, description: str
    ) -> pd.DataFrame:
        """Return a row for each exam: its ids, `group`, `split`, `fold`, `label` and result columns.

        Args:
            batches: the exams.
            score_batch: computes the result columns.
            description: the label of the progress bar.
        """
        self._score_batch, self._rows = score_batch, list[dict[str, object]]()
        batches = list(batches)
        with tqdm(desc=description, total=sum(map(len, batches)), unit="exam", delay=2) as self._progress:
            self.run(batches, max_epochs=1, epoch_length=len(batches))
        return self.table

    def _process_batch(self, _: Engine, exams: Sequence[Exam]) -> None:
        for exam, row in zip(exams, self._score_batch(exams), strict=True):
            columns = row.to_dict() if isinstance(row, ExamRow) else row
            self._rows.append({**{name: getattr(exam, name) for name in _EXAM_COLUMNS}, **columns})
        self._progress.update(len(exams))

    def _build_table(self) -> None:
        self.table = pd.DataFrame(self._rows).astype({"fold": "Int64", "logit": float})
