import base64
import io
import shutil

import numpy as np
import pytest
from PIL import ExifTags, Image

from rcaf_monai import InputError
from rcaf_monai.data.cohort import Sample
from rcaf_monai.data.loading import load_annotated_frames, load_sample
from rcaf_monai.data.opening import open_cohort
from rcaf_monai.imaging.io.annotations import reader
from rcaf_monai.imaging.io.annotations.shapes import rasterize_rings
from tests.data.samples import SHAPE, make_nodule_mask, make_speckle, save_image, write_cohort
from tests.imaging.annotation_files import (
    COMPRESSED_RUNS,
    CONTOUR,
    encode_runs,
    save_coco,
    save_cvat,
    save_labelme,
)

MASK = make_nodule_mask()
OTHER = np.zeros(SHAPE, bool)
OTHER[48:66, 60:88] = True
OTHER_CONTOUR = [[60, 48], [88, 48], [88, 66], [60, 66]]
NODULE = [("nodule", CONTOUR)]
each_format = pytest.mark.parametrize("save", [save_labelme, save_coco, save_cvat])


@pytest.fixture
def image(tmp_path):
    return save_image(tmp_path / "images/a.png", make_speckle(0))


def load_mask(image, mask, **fields):
    return load_sample(Sample(image, mask=mask, **fields)).mask


@each_format
@pytest.mark.parametrize("name", ["a.png", "A.PNG", "..\\images\\a.png", "D:\\old\\a.png", "moved/a.jpg"])
def test_polygon_is_matched_by_file_name_and_filled_exactly(tmp_path, image, save, name):
    assert np.array_equal(load_mask(image, save(tmp_path / "m", [(name, NODULE)])), MASK)


@each_format
def test_labels_are_merged_only_on_request(tmp_path, image, save):
    path = save(tmp_path / "m", [("a.png", [("Nódulo", CONTOUR), ("gland", OTHER_CONTOUR)])])
    assert np.array_equal(load_mask(image, path, segment="nódulo"), MASK)
    assert np.array_equal(load_mask(image, path, segment="Nódulo+gland"), MASK | OTHER)
    with pytest.raises(InputError, match="several segments: gland, nódulo"):
        load_mask(image, path)


def test_only_label_of_an_image_is_not_assumed_to_be_the_nodule(tmp_path, image):
    path = save_coco(tmp_path / "m", [("a.png", [("gland", OTHER_CONTOUR)]), ("b.png", NODULE)])
    with pytest.raises(InputError, match="several segments"):
        load_mask(image, path)
    with pytest.raises(InputError, match="is empty"):
        load_mask(image, path, segment="nodule")


@each_format
def test_other_name_or_size_is_refused(tmp_path, image, save):
    with pytest.raises(InputError, match=r"no entry for images/a\.png; it names b\.png"):
        load_mask(image, save(tmp_path / "name", [("b.png", NODULE)]))
    with pytest.raises(InputError, match="is 192x144 but its image is 96x72"):
        load_mask(image, save(tmp_path / "size", [("a.png", NODULE)], (144, 192)))
    with pytest.raises(InputError, match="is 72x96 but its image is 96x72"):
        load_mask(image, save(tmp_path / "transposed", [("a.png", NODULE)], (96, 72)))


@pytest.mark.parametrize("save", [save_coco, save_cvat])
def test_repeated_file_names_are_resolved_by_directory_or_refused(tmp_path, save):
    first, second, third = (save_image(tmp_path / f"data/p{n}/IM1.png", make_speckle(n)) for n in range(3))
    path = save(tmp_path / "m", [("p0/IM1.png", NODULE), ("p1/IM1.png", [("nodule", OTHER_CONTOUR)])])
    assert np.array_equal(load_mask(first, path), MASK) and np.array_equal(load_mask(second, path), OTHER)
    for refused_path in (path, save(tmp_path / "single", [("p0/IM1.png", NODULE)])):
        with pytest.raises(InputError, match=r"no entry for p2/IM1\.png"):
            load_mask(third, refused_path)
    with pytest.raises(InputError, match="2 entries that match"):
        load_mask(first, save(tmp_path / "twice", [("IM1.png", NODULE)] * 2))
    with pytest.raises(InputError, match="describes 2 images"):
        load_annotated_frames(make_speckle(0), path)


def test_file_beside_another_image_of_the_same_name_is_refused(tmp_path, image):
    annotated_image = save_image(tmp_path / "other/a.png", make_speckle(1))
    path = save_labelme(tmp_path / "other/a", [("a.png", NODULE)])
    with pytest.raises(InputError, match=r"no entry for images/a\.png"):
        load_mask(image, path)
    shutil.copy(annotated_image, image)
    assert np.array_equal(load_mask(image, path), MASK)


def test_rasterized_area_is_unbiased():
    generator, errors = np.random.default_rng(0), []
    for _ in range(50):
        angles = np.sort(generator.uniform(0, 2 * np.pi, 12))
        points = 48 + 36j + generator.uniform(10, 25) * np.exp(1j * angles)
        shoelace_area = (points.conj() * np.roll(points, -1)).imag.sum() / 2
        errors.append(rasterize_rings([np.c_[points.real, points.imag]], SHAPE).sum() / shoelace_area - 1)
    assert abs(np.mean(errors)) < 0.005
    assert rasterize_rings([[0.5, 0.5, 4.5, 0.5, 4.5, 3.5, 0.5, 3.5]], SHAPE).sum() == 12
    assert rasterize_rings([[-5, -5, 4, -5, 4, 3, -5, 3]], SHAPE).sum() == 12


@pytest.mark.parametrize("counts", [encode_runs(MASK.T), COMPRESSED_RUNS], ids=["plain", "compressed"])
def test_coco_run_length_encoding_is_column_major(tmp_path, image, counts):
    path = save_coco(tmp_path / "m", [("a.png", [("nodule", {"size": SHAPE, "counts": counts})])])
    assert np.array_equal(load_mask(image, path), MASK)


def test_brush_masks_are_padded_at_their_offset(tmp_path, image):
    patch = MASK[10:40, 20:62]
    Image.fromarray(patch.astype(np.uint8)).save(stream := io.BytesIO(), "PNG")
    shape = {"label": "n", "shape_type": "mask", "points": [[20.0, 10.0], [61.0, 39.0]]}
    shape["mask"] = base64.b64encode(stream.getvalue()).decode()
    runs = ", ".join(map(str, encode_runs(patch)))
    element = f'<mask label="n" rle="{runs}" left="20" top="10" width="42" height="30"/>'
    for save, entry in ((save_labelme, shape), (save_cvat, element)):
        assert np.array_equal(load_mask(image, save(tmp_path / "m", [("a.png", [entry])])), MASK)


def test_circle_and_rotated_ellipse_have_their_area_and_direction(tmp_path, image):
    circle = {"label": "n", "shape_type": "circle", "points": [[48, 36], [60, 52]]}
    mask = load_mask(image, save_labelme(tmp_path / "m", [("a.png", [circle])]))
    assert mask.sum() == pytest.approx(np.pi * 20**2, rel=0.01)
    ellipse = '<ellipse label="n" cx="48" cy="36" rx="30" ry="12" rotation="45"/>'
    mask = load_mask(image, save_cvat(tmp_path / "m", [("a.png", [ellipse])]))
    assert mask.sum() == pytest.approx(np.pi * 30 * 12, rel=0.02)
    assert mask[36 + 18, 48 + 18] and not mask[36 - 18, 48 + 18]


def test_shape_without_a_region_is_refused_only_under_the_requested_label(tmp_path, image):
    box = '<box label="{}" xtl="1" ytl="1" xbr="30" ybr="30"/>'
    path = save_cvat(tmp_path / "m", [("a.png", [*NODULE, box.format("text")])])
    assert np.array_equal(load_mask(image, path), MASK)
    for name, shapes in (("both", [*NODULE, box.format("nodule")]), ("only", [box.format("nodule")])):
        with pytest.raises(InputError, match="with a box, not a region"):
            load_mask(image, save_cvat(tmp_path / name, [("a.png", shapes)]))


def test_polygon_on_an_image_with_exif_rotation_needs_an_orientation(tmp_path):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 3
    image = save_image(tmp_path / "a.png", make_speckle(0), exif=exif)
    path = save_labelme(tmp_path / "a", [("a.png", NODULE)])
    with pytest.raises(InputError, match="EXIF orientation 3"):
        load_mask(image, path)
    assert np.array_equal(load_mask(image, path, orientation="mask_as_stored"), MASK[::-1, ::-1])


@pytest.mark.parametrize(
    ("name", "text", "expected"),
    [
        ("m.json", '{"shapes": [', "is invalid"),
        ("m.json", '{"shapes": [], "imagePath": "a.png"}', "'imageHeight' is missing"),
        ("m.json", "[]", "not in a supported annotation format"),
        ("m.xml", "<annotation><object/></annotation>", "not in a supported annotation format"),
        ("m.xml", "<annotations><track/></annotations>", "CVAT for images"),
        ("m.txt", "0 0.5 0.5 0.1 0.1", "YOLO"),
    ],
)
def test_invalid_or_unsupported_file_is_refused_with_the_cause(tmp_path, image, name, text, expected):
    (tmp_path / name).write_text(text)
    with pytest.raises(InputError, match=expected):
        load_mask(image, tmp_path / name)


def test_file_of_a_cohort_is_parsed_once_until_it_changes(tmp_path, monkeypatch):
    rows = "".join(f"p{n},{n % 2},images/{n}.png,m.json\n" for n in range(4))
    manifest = write_cohort(tmp_path, "patient_id,label,image,mask\n" + rows)
    path = save_coco(tmp_path / "m", [(f"{n}.png", NODULE) for n in range(4)])
    calls, parse_coco = [], reader.parse_coco
    monkeypatch.setattr(reader, "parse_coco", lambda content: calls.append(1) or parse_coco(content))
    samples = [exam.samples[0] for exam in open_cohort(manifest).exams]
    assert [np.array_equal(load_sample(sample).mask, MASK) for sample in samples] == [True] * 4
    assert len(calls) == 1
    save_coco(path, [("0.png", [("nodule", OTHER_CONTOUR)])])
    assert np.array_equal(load_sample(samples[0]).mask, OTHER)
