import hashlib
import io
from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageOps

from rcaf_monai.data import signatures
from rcaf_monai.data.cohort import Sample
from rcaf_monai.data.phantom import simulate_frames
from rcaf_monai.data.signatures import (
    CODE_BYTES,
    compute_signature,
    find_duplicate_pairs,
    match_signatures,
    stack_signatures,
)
from rcaf_monai.imaging.scan_area import find_scan_area
from tests.data.samples import make_speckle


def compute_image_signature(image):
    pixels = np.array(image)
    return compute_signature(find_scan_area(pixels).crop(pixels))


def build_samples(signature_list):
    return [Sample(Path("a.png"), signature=signature) for signature in signature_list]


def recompress_image(image):
    buffer = io.BytesIO()
    image.save(buffer, "JPEG", quality=60)
    return Image.open(buffer)


def draw_calipers(image):
    ImageDraw.Draw(image).line((150, 120, 260, 170), 255)
    ImageDraw.Draw(image).text((150, 105), "+ 12.4 mm", 255)
    return image


def count_components(count, pairs):
    from scipy.sparse import coo_array, csgraph

    return csgraph.connected_components(coo_array((np.ones(len(pairs)), tuple(pairs.T)), (count, count)))[0]


ALTERATIONS = {
    "identity": lambda image: image,
    "jpeg": recompress_image,
    "calipers": draw_calipers,
    "rescale": lambda image: image.resize((image.width * 3 // 4, image.height * 3 // 4)),
    "stretch": lambda image: image.resize((224, 224)),
    "gain": lambda image: image.point(lambda level: min(255, 1.2 * level)),
    "crop_margins": lambda image: image.crop((20, 25, image.width - 10, image.height)),
    "crop_10_scan_rows": lambda image: image.crop((0, 52, image.width, image.height)),
    "crop_scan_on_all_sides": lambda image: image.crop((70, 60, 350, 270)),
    "mirror": ImageOps.mirror,
    "flip": ImageOps.flip,
    "crop_mirror_rescale_jpeg": lambda image: recompress_image(
        ImageOps.mirror(image.crop((48, 52, 368, 294))).resize((256, 194))
    ),
}


@pytest.fixture(scope="module")
def images():
    stills = [simulate_frames(label=seed % 2, seed=seed, frames=1)[0] for seed in range(12)]
    return [Image.fromarray(still.frame.pixels) for still in stills]


@pytest.fixture(scope="module")
def original_signatures(images):
    return [compute_image_signature(image) for image in images]


@pytest.mark.parametrize("name", ALTERATIONS)
def test_each_altered_copy_matches_only_its_original(images, original_signatures, name):
    copies = [compute_image_signature(ALTERATIONS[name](image.copy())) for image in images]
    assert find_duplicate_pairs(original_signatures + copies).tolist() == [[i, i + 12] for i in range(12)]
    stored_codes = stack_signatures(build_samples(original_signatures[:5]))
    assert match_signatures(build_samples(copies), stored_codes) == [True] * 5 + [False] * 7


@pytest.mark.parametrize("gain", [1.0, 0.1, 0.0])
def test_identical_burnt_in_text_does_not_link_different_frames(gain):
    signature_list = []
    for seed in range(6):
        pixels = make_speckle(seed, (300, 400))
        pixels[60:240, 80:320] = pixels[60:240, 80:320] * gain
        image = Image.fromarray(pixels)
        ImageDraw.Draw(image).text(
            (110, 100), "RIGHT LOBE TRANS\nD1 12.4 mm\nD2 10.1 mm\nTI-RADS 4", 255, font_size=20
        )
        signature_list.append(compute_signature(np.array(recompress_image(image))))
    assert find_duplicate_pairs(signature_list).tolist() == []


def test_high_contrast_speckle_is_not_taken_for_text():
    pixels = np.random.default_rng(0).integers(0, 256, (72, 96), np.uint8)
    assert find_duplicate_pairs([compute_signature(pixels), compute_signature(pixels[4:])]).tolist() == [
        [0, 1]
    ]


def test_frame_with_an_echo_free_lower_half_has_a_signature():
    pixels = np.pad(make_speckle(0, (200, 500)) // 3, ((0, 250), (0, 0)))
    for column in range(100, 400, 30):
        pixels[290:300, column : column + 10] = 60
    signature_list = [compute_signature(pixels), compute_signature(pixels[10:])]
    assert find_duplicate_pairs(signature_list).tolist() == [[0, 1]]


def test_frames_without_a_signature_match_nothing(original_signatures):
    assert (
        compute_signature(make_speckle(0, (30, 30))) == compute_signature(np.zeros((99, 99), np.uint8)) == b""
    )
    assert find_duplicate_pairs([]).shape == find_duplicate_pairs([b"", b""]).shape == (0, 2)
    samples = build_samples([b"", original_signatures[0]])
    assert match_signatures(samples, stack_signatures(samples)) == [False, True]
    assert match_signatures(samples, stack_signatures([])) == [False, False]


@pytest.mark.parametrize("is_near_identical", [False, True])
def test_comparison_count_is_linear_in_frame_count(monkeypatch, is_near_identical):
    match_words, comparison_counts = signatures._match_words, []

    def count_comparisons(first, second):
        comparison_counts[-1] += len(first)
        return match_words(first, second)

    monkeypatch.setattr(signatures, "_match_words", count_comparisons)
    rng = np.random.default_rng(0)
    for frame_count in 300, 3000:
        bits = rng.random((1 if is_near_identical else frame_count, 3 * 8 * CODE_BYTES)) < 0.5
        bits = np.broadcast_to(bits, (frame_count, bits.shape[1])).copy()
        bits[-20:] = bits[:20]
        bits ^= rng.random(bits.shape) < 0.04
        comparison_counts.append(0)
        pairs = find_duplicate_pairs([row.tobytes() for row in np.packbits(bits, axis=1)])
        assert count_components(frame_count, pairs) == (1 if is_near_identical else frame_count - 20)
    assert comparison_counts[1] < 10.1 * comparison_counts[0]


def test_signature_holds_no_grey_level_or_layer_structure():
    texture = make_speckle(0, (240, 320)) // 2
    layers = np.linspace(0, 3, 240).astype(np.uint8)[:, None] * 10 + 60
    assert find_duplicate_pairs([compute_signature(texture), compute_signature(texture + layers)]).size
    assert len(compute_signature(texture)) <= 480 < signatures.PATCH_SIDE**2


def test_projections_are_fixed_because_bundles_store_their_codes():
    assert hashlib.sha256(signatures._build_projections().tobytes()).hexdigest()[:16] == "f496d298c3f367d0"
