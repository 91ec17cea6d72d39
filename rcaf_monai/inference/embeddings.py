"""The features that a classifier reads, for each scored frame and exam."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray

from rcaf_monai.data.cohort import ID_COLUMNS, Exam
from rcaf_monai.inference.result import ExamResult
from rcaf_monai.networks.fold_model import apply_global_average_pooling


@dataclass(frozen=True, eq=False)
class Embeddings:
    """The encoder's pooled features of all branches, averaged over the fold models, in a column each."""

    frames: pd.DataFrame
    """A row for each scored frame, indexed by the exam's ids and `frame`, the frame's name."""
    exams: pd.DataFrame
    """A row for each scored exam, indexed by its ids: the attention-weighted mean of its frames."""


class EmbeddingCollector:
    """Keeps the embeddings of exams as they are scored."""

    def __init__(self) -> None:
        self._frames: list[tuple[tuple[str, ...], NDArray[np.float32]]] = []
        self._exams: list[tuple[tuple[str, ...], NDArray[np.float32]]] = []

    def add_result(self, exam: Exam, result: ExamResult) -> None:
        """Record one exam.

        Args:
            exam: supplies the ids.
            result: its result. Without a probability, the exam is omitted.
        """
        if result.explanation is None:
            return
        encoding = result.explanation.encoding.select_frames(result.explanation.frame_inputs)
        pooled = [apply_global_average_pooling(maps) for maps in encoding.maps.values()]
        vectors = torch.stack(pooled).mean(0).reshape(len(result.frames), -1).cpu().numpy()
        self._frames += [((*exam.key, f.name), v) for f, v in zip(result.frames, vectors, strict=True)]
        self._exams.append((exam.key, np.asarray(result.attention, np.float32) @ vectors))

    def build_embeddings(self) -> Embeddings:
        """Return the recorded embeddings, in the order of scoring."""
        return Embeddings(
            _build_table(self._frames, (*ID_COLUMNS, "frame")), _build_table(self._exams, ID_COLUMNS)
        )


def _build_table(
    rows: list[tuple[tuple[str, ...], NDArray[np.float32]]], index_names: tuple[str, ...]
) -> pd.DataFrame:
    index = pd.MultiIndex.from_tuples([key for key, _ in rows], names=index_names)
    return pd.DataFrame(np.stack([vector for _, vector in rows]) if rows else None, index)
