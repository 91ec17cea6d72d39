"""From an exam's encoded inputs to its result, and that of each of its nodules."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from typing import TYPE_CHECKING

from rcaf_monai.inference.descriptors import suggest_descriptors
from rcaf_monai.inference.explanation import Explanation
from rcaf_monai.inference.nodule_grouping import group_tracks, read_track_findings
from rcaf_monai.inference.nodule_result import NoduleResult, NoduleView
from rcaf_monai.inference.pooling import BagLayout, BagScore, score_exam_bags
from rcaf_monai.inference.result import ExamResult
from rcaf_monai.inference.runner import EncodedFrames
from rcaf_monai.inference.views import View, find_views
from rcaf_monai.tirads.findings import NO_FINDINGS, read_findings

if TYPE_CHECKING:
    from rcaf_monai.inference.predictor import Predictor

POOLED_EXAM_NOTE = (
    "The exam may show several nodules, and this bundle is calibrated on one score pooled over all frames, "
    "which can be lower than a nodule's own. Decide by each nodule's result."
)
_SEVERAL_COMPONENTS_NOTE = (
    "The segmenter marked several nodules in one image. All are scored as this lesion_id, "
    "and the largest is measured."
)


@dataclass(frozen=True)
class ExamScorer:
    """Scores the bags of one exam."""

    predictor: "Predictor"
    unscored: ExamResult
    """The fields that do not depend on the score."""
    layout: BagLayout
    encoding: EncodedFrames
    """Of `layout.inputs`."""
    apply_thresholds: Callable[[float], dict[str, bool]]
    """From a logit to the decisions."""
    lesion_id: str

    def build_result(self) -> ExamResult:
        """Return `unscored` with the score of the exam's highest bag, and its nodules."""
        runner, layout, is_pooled = self.predictor.runner, self.layout, self.unscored.pooling == "exam"
        scores = score_exam_bags(runner, self.encoding, layout.exam_bags)
        track_scores = score_exam_bags(runner, self.encoding, list(layout.tracks)) if is_pooled else scores
        groups = self._group_scores(track_scores)
        # A bundle that pools exams is calibrated on all frames of a nodule, so its only nodule is the exam.
        nodule_scores = scores if is_pooled and len(groups) == 1 else [group[0] for group in groups]
        nodules = tuple(map(self._build_nodule, range(1, len(groups) + 1), groups, nodule_scores))
        bags, weights = [score.bag for score in scores], self._get_frame_weights(scores[0])
        return replace(
            self.unscored,
            status="ok",
            probability=self._compute_probability(scores[0].logit),
            logit=scores[0].logit,
            decisions=self.apply_thresholds(scores[0].logit),
            fold_probabilities=tuple(map(self._compute_probability, scores[0].member_logits.tolist())),
            frames=layout.frames,
            attention=tuple(weights.get(index, 0.0) for index in range(len(layout.frames))),
            nodules=nodules,
            notes=self.unscored.notes + (POOLED_EXAM_NOTE,) * (is_pooled and len(nodules) > 1),
            explanation=Explanation(
                runner, self.encoding, layout, bags, self.predictor.encode_frames, self._compute_probability
            ),
        )

    def _group_scores(self, scores: Sequence[BagScore]) -> list[list[BagScore]]:
        """Return the scores of each nodule's tracks. The rule is unshifted, so prevalence has no effect."""
        rule = self.predictor.bundle.metadata.get_rule(self.unscored.mask_source)
        tracks = [self.layout.tracks[score.bag] for score in scores]
        groups = group_tracks(tracks, [float(rule.compute_probability(score.logit)) for score in scores])
        return [[scores[index] for index in group] for group in groups]

    def _build_nodule(self, number: int, track_scores: Sequence[BagScore], score: BagScore) -> NoduleResult:
        views = list(chain.from_iterable(self.layout.tracks[item.bag] for item in track_scores))
        findings = read_track_findings(views, list(self.layout.tracks.values()))
        input_indices = [index for item in track_scores for index in item.bag]
        features, heads = self.encoding.trunk_features, self.predictor.bundle.descriptor_heads
        assert features is not None
        scored_views = self.layout.tracks.get(score.bag, views)
        return NoduleResult(
            number=number,
            lesion_id=self.lesion_id,
            laterality=_get_common_laterality(views),
            views=self._build_views(views, scored_views, score),
            probability=self._compute_probability(score.logit),
            logit=score.logit,
            decisions=self.apply_thresholds(score.logit),
            fold_probabilities=tuple(map(self._compute_probability, score.member_logits.tolist())),
            findings=findings,
            suggestions=suggest_descriptors(heads, features[input_indices], findings.descriptors),
            system=self.predictor.system,
            has_box_masks=self.unscored.mask_source == "box",
            notes=tuple(dict.fromkeys(self._find_notes(views))),
            subtype_model=self.unscored.subtype_model,
        )

    def _build_views(
        self, views: Sequence[View], scored_views: Sequence[View], score: BagScore
    ) -> tuple[NoduleView, ...]:
        """Return the views in frame order. Those of one input have equal fractions of its weight."""
        weights, results = self._get_frame_weights(score), []
        for view in views:
            index = self.layout.frames.index(view.frame)
            view_count = sum(other.frame is view.frame for other in scored_views)
            weight = weights[index] / view_count if view in scored_views else 0.0
            results.append(NoduleView(view.frame, index, view.pane, view.mask, weight))
        return tuple(sorted(results, key=lambda view: (view.frame_index, view.pane.index)))

    def _find_notes(self, views: Sequence[View]) -> Iterator[str]:
        exam_views = list(chain.from_iterable(self.layout.tracks.values()))
        for view in views:
            frame = view.frame
            is_shared = any(other.frame.source == frame.source and other not in views for other in exam_views)
            if is_shared and read_findings([frame.columns]) != NO_FINDINGS:
                yield (
                    "An image with typed findings shows several nodules, and they were applied to its "
                    "largest. Give each nodule its own row, mask and lesion_id."
                )
            if self.lesion_id and self.unscored.mask_source == "predicted":
                panes = [component.pane.index for component in find_views(frame)]
                if len(set(panes)) < len(panes):
                    yield _SEVERAL_COMPONENTS_NOTE

    def _get_frame_weights(self, score: BagScore) -> dict[int, float]:
        indices = (self.layout.frame_indices[index] for index in score.bag)
        return dict(zip(indices, score.attention, strict=True))

    def _compute_probability(self, logit: float) -> float:
        return self.predictor.compute_probability(logit, self.unscored.mask_source)


def _get_common_laterality(views: Sequence[View]) -> str:
    """Return "" if the views state different sides, as those of one `lesion_id` can."""
    sides = {view.frame.laterality for view in views} - {""}
    return sides.pop() if len(sides) == 1 else ""
