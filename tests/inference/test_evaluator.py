from ignite.engine import Events

from rcaf_monai.data.cohort import Exam
from rcaf_monai.inference.evaluator import ExamEvaluator
from rcaf_monai.inference.records import ExamRow


class RowCountHandler:
    def __init__(self):
        self.row_counts = []

    def attach(self, engine):
        engine.add_event_handler(Events.COMPLETED, lambda: self.row_counts.append(len(engine.table)))


def score_batch(exams):
    return [ExamRow("ok", logit=float(exam.patient_id), decisions={"default": True}) for exam in exams]


def test_each_run_returns_its_own_table_which_handlers_can_read():
    handler, exams = RowCountHandler(), [Exam(str(number), ()) for number in range(3)]
    evaluator = ExamEvaluator([handler])
    first = evaluator.score_exams([exams[:2], exams[2:]], score_batch, "Scoring")
    second = evaluator.score_exams([exams[1:2]], score_batch, "Scoring")
    assert first[["patient_id", "logit", "decision_default"]].to_numpy().tolist() == [
        [str(number), number, True] for number in range(3)
    ]
    assert second["logit"].tolist() == [1] and handler.row_counts == [3, 1]
