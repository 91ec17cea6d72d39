from dataclasses import replace

import numpy as np
import pytest

from rcaf_monai.data.characteristics import read_laterality
from rcaf_monai.imaging.frame import PaneRegion
from rcaf_monai.inference.frame_selection import select_key_views
from rcaf_monai.inference.nodule_grouping import group_tracks
from rcaf_monai.inference.views import find_tracks, find_views, merge_view_masks
from tests.inference.nodules import build_exam_frame, draw_ellipse

LEFT, RIGHT = draw_ellipse(40, 40, (80, 40)), draw_ellipse(20, 20, (80, 120))


def build_clip(masks):
    frames = [build_exam_frame(mask, index, number=index + 1) for index, mask in enumerate(masks)]
    return [replace(frame, source=0) for frame in frames]


def list_track_numbers(tracks):
    return sorted([view.frame.number for view in track] for track in tracks)


def group_frames(frames, probabilities=None):
    tracks = find_tracks(frames)
    return group_tracks(tracks, probabilities or [0.5] * len(tracks))


def test_each_component_is_a_view_but_a_speck_is_not():
    speck = draw_ellipse(6, 6, (20, 20))  # 1.5 mm
    views = find_views(build_exam_frame(LEFT | RIGHT | speck))
    assert [view.mask.tolist() for view in views] == [LEFT.tolist(), RIGHT.tolist()]
    assert np.array_equal(merge_view_masks(views[1:]), RIGHT)
    frame = build_exam_frame(LEFT | speck)
    assert merge_view_masks(find_views(frame)) is frame.mask


def test_lesion_id_joins_all_components_and_images():
    frames = [
        build_exam_frame(LEFT | RIGHT, laterality="left"),
        build_exam_frame(RIGHT, 1, laterality="right"),
    ]
    (track,) = find_tracks(frames, is_one_nodule=True)
    assert [view.mask.tolist() for view in track] == [frame.mask.tolist() for frame in frames]


def test_overlap_links_the_frames_of_a_clip_but_never_separate_stills():
    masks = [LEFT, LEFT | RIGHT, RIGHT, LEFT, RIGHT, RIGHT, LEFT]
    assert list_track_numbers(find_tracks(build_clip(masks))) == [[1, 2, 4], [2, 3, 5, 6], [7]]
    assert len(find_tracks([build_exam_frame(LEFT, source) for source in range(3)])) == 3


def test_manifest_rows_of_one_clip_are_linked_in_frame_order(tmp_path):
    centers = {30: 100, 10: 60, 20: 80}  # the first and the last mask overlap only through the middle one
    frames = [
        build_exam_frame(draw_ellipse(40, 60, (80, column)), source, number=number, path=tmp_path)
        for source, (number, column) in enumerate(centers.items())
    ]
    assert list_track_numbers(find_tracks(frames)) == [[10, 20, 30]]


def test_small_nodule_of_a_clip_has_its_own_key_frames():
    frames = build_clip([LEFT] * 4 + [RIGHT] * 2 + [draw_ellipse(16, 16, (20, 80))])
    tracks = find_tracks(frames)

    def select_numbers(**options):
        return list_track_numbers(select_key_views(frames, tracks, **options))

    assert select_numbers(by_track=True, is_predicted=False) == [[1, 2, 3], [5, 6], [7]]
    assert select_numbers(by_track=True, is_predicted=True) == [[1, 2, 3], [5, 6]]
    assert select_numbers(by_track=False, is_predicted=False) == [[1, 2, 3]]


@pytest.mark.parametrize(
    ("first", "second", "second_mask", "nodule_count"),
    [
        ({}, {}, draw_ellipse(44, 90), 1),
        ({}, {}, draw_ellipse(60, 40), 2),
        ({}, {}, draw_ellipse(40, 40, (135, 80)), 2),
        ({}, {"spacing": 0.125}, draw_ellipse(80, 80, (120, 80)), 1),
        ({}, {"spacing": 0.125}, draw_ellipse(40, 40, (140, 80)), 2),
        ({"laterality": "left"}, {"laterality": "right"}, draw_ellipse(40, 40), 2),
        ({"laterality": "left"}, {}, draw_ellipse(40, 40), 1),
        ({"view": "transverse"}, {"view": "transverse"}, draw_ellipse(40, 90), 2),
        ({"columns": {"margin": "smooth"}}, {"columns": {"margin": "irregular"}}, draw_ellipse(40, 40), 2),
        ({"spacing": None}, {"spacing": None}, draw_ellipse(40, 40), 2),
        ({"spacing": None, "view": "transverse"}, {"view": "longitudinal"}, draw_ellipse(80, 80), 1),
        ({"spacing": None, "columns": {"foci": "none"}}, {"columns": {"foci": "none"}}, LEFT, 1),
    ],
)
def test_two_stills_are_one_nodule_only_with_support_and_no_conflict(
    first, second, second_mask, nodule_count
):
    frames = [build_exam_frame(draw_ellipse(40, 40), 0, **first), build_exam_frame(second_mask, 1, **second)]
    assert len(group_frames(frames)) == len(group_frames(frames[::-1])) == nodule_count


def test_equal_sizes_with_opposite_probabilities_are_separate_nodules():
    frames = [build_exam_frame(LEFT, source) for source in range(3)]
    assert group_frames(frames, [0.78, 0.23, 0.22]) == [[0], [1, 2]]


def test_equal_components_are_two_nodules_in_one_pane_and_one_nodule_in_two_panes():
    frame = build_exam_frame(LEFT | LEFT[:, ::-1], spacing=None)
    assert group_frames([frame]) == [[0], [1]]
    regions = tuple(PaneRegion((slice(0, 160), slice(start, start + 80)), None) for start in (0, 80))
    assert group_frames([replace(frame, frame=replace(frame.frame, pane_regions=regions))]) == [[0, 1]]


@pytest.mark.parametrize("seed", range(20))
def test_groups_partition_the_tracks_and_never_join_two_sides_or_two_components(seed):
    rng = np.random.default_rng(seed)
    frames = []
    for source in range(rng.integers(2, 6)):
        masks = [draw_ellipse(*2 * rng.integers(10, 20, 2), (80, x)) for x in (40, 120)[: rng.integers(1, 3)]]
        frames.append(
            build_exam_frame(np.any(masks, 0), source, laterality=rng.choice(["left", "right", ""]))
        )
    tracks = find_tracks(frames)
    groups = group_tracks(tracks, [0.5] * len(tracks))
    assert sorted(index for group in groups for index in group) == list(range(len(tracks)))
    assert groups == sorted(map(sorted, groups))
    for group in groups:
        group_frames = [tracks[index][0].frame for index in group]
        assert len(set(group_frames)) == len(group)
        assert len({frame.laterality for frame in group_frames} - {""}) < 2


@pytest.mark.parametrize(
    ("cell", "expected"),
    [("L", "left"), ("Right lobe", "right"), ("isthmus", "isthmus"), ("left/right", ""), ("bilateral", "")],
)
def test_laterality_cell_is_read_only_if_it_names_one_side(cell, expected):
    assert read_laterality({"Laterality": cell, "site": "left bank"}) == expected
