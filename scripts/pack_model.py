"""Replace the package's shipped model with the bundle of a training run, and keep its model card.

python scripts/pack_model.py RUN
"""

import sys

from rcaf_monai.artifacts.bundle_files import MODEL_CARD_FILE, find_bundle_root
from rcaf_monai.artifacts.shipped import ENCODER_WEIGHTS, PACKED_DIRECTORY, pack_bundle
from rcaf_monai.networks.dinov2 import Dinov2
from rcaf_monai.networks.pretrained import load_pretrained

card_path = PACKED_DIRECTORY / MODEL_CARD_FILE
card = card_path.read_bytes()
encoder = load_pretrained(Dinov2(), ENCODER_WEIGHTS)
pack_bundle(find_bundle_root(sys.argv[1]), PACKED_DIRECTORY, encoder.state_dict())
card_path.write_bytes(card)
print(f"Wrote {PACKED_DIRECTORY}. Update the figures in {card_path}.")
