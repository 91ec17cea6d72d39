import torch

from rcaf_monai.data.cohort import Exam, Sample
from rcaf_monai.training.cache.frames import FrameStore
from rcaf_monai.training.cache.tensor_store import TensorStore
from rcaf_monai.training.estimators.base import split_fold
from rcaf_monai.training.estimators.stage import BagDataset

CPU = torch.device("cpu")


def test_training_validation_and_the_fold_share_no_patient():
    exams = [
        Exam(f"p{p}", (), f"v{v}", label=int(p % 4 == 0), fold=p % 5 + 1)
        for p in range(100)
        for v in range(2)
    ]
    for index in range(5):
        split = split_fold(exams, index, 0.15, False, 0)
        training, validation = (
            {exam.patient_id for exam in subset} for subset in (split.training, split.validation)
        )
        assert (len(training), len(validation), len(training | validation)) == (68, 12, 80)
        assert index + 1 not in {exam.fold for exam in (*split.training, *split.validation)}
        assert split.positive_weight == 3
        assert {exam.fold for exam in split_fold(exams, index, 0.15, True, 0).validation} == {index + 1}


def test_a_long_exam_gives_ten_new_frames_each_epoch(tmp_path):
    exams = [Exam("short", (Sample(tmp_path),) * 3), Exam("long", (Sample(tmp_path),) * 25)]
    bags = BagDataset(FrameStore(exams, None, tmp_path, CPU), exams, max_frames=10)
    torch.manual_seed(0)
    draws = [set(bags[1][0]) for _ in range(30)]
    assert list(bags[0][0]) == [0, 1, 2] and {len(draw) for draw in draws} == {10}
    assert set.union(*draws) == set(range(3, 28))


def test_rows_come_back_from_disk_as_written_and_leave_no_file(tmp_path):
    values = torch.randn(9, 2, 3).bfloat16()
    store = TensorStore(9, values[0], tmp_path, CPU)
    store.write_rows(4, values[4:])
    store.write_rows(0, values[:4])
    assert torch.equal(store[torch.tensor([8, 0, 3, 8])], values[[8, 0, 3, 8]])
    assert not list(tmp_path.iterdir())
