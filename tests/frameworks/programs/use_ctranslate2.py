"""Runs the encoder of a tiny Whisper model, with its two convolutions, on the GPU with CTranslate2."""

from __future__ import annotations

import contextlib
import sys
import tempfile
from typing import Any

import ctranslate2  # type: ignore[import-not-found, import-untyped, unused-ignore]
import numpy as np  # type: ignore[import-not-found, unused-ignore]
from common import options

BANDS, FRAMES, WIDTH = 80, 3000, 16
TOKENS = ["<|endoftext|>", "<|startoftranscript|>", "<|nospeech|>", "<|notimestamps|>"]


def weight_shape(name: str) -> tuple[int, ...]:
    """The shape for a name such as 'encoder/layer_0/ffn/linear_0/weight'."""
    shapes = {
        "/gamma": (WIDTH,),
        "/beta": (WIDTH,),
        "conv1/weight": (WIDTH, BANDS, 3),
        "conv2/weight": (WIDTH, WIDTH, 3),
        "embeddings/weight": (len(TOKENS), WIDTH),
        "projection/weight": (len(TOKENS), WIDTH),
        "/self_attention/linear_0/weight": (3 * WIDTH, WIDTH),
        "/attention/linear_1/weight": (2 * WIDTH, WIDTH),
    }
    return next((shape for ending, shape in shapes.items() if name.endswith(ending)), (WIDTH, WIDTH))


def save_model(folder: str) -> None:
    random = np.random.default_rng(0)

    def fill(layer: Any, name: str, value: object) -> None:
        if value is None:
            setattr(layer, name.rsplit("/")[-1], random.standard_normal(weight_shape(name), dtype=np.float32))

    spec = ctranslate2.specs.WhisperSpec(1, 2, 1, 2)
    ctranslate2.specs.model_spec.visit_spec(spec, fill)
    for half in (spec.encoder, spec.decoder):
        half.position_encodings.encodings = np.zeros((FRAMES // 2, WIDTH), dtype=np.float32)
    spec.register_vocabulary(TOKENS)
    spec.validate()
    spec.save(folder)


def fill_card() -> None:
    """Leaves all of the card in the pool from which CTranslate2 allocates."""
    block, held = ctranslate2.StorageView.from_array(np.zeros(1 << 22, dtype=np.float32)), []
    with contextlib.suppress(RuntimeError):
        while True:
            held.append(block.to_device(ctranslate2.Device.cuda))


def main() -> None:
    if ctranslate2.get_cuda_device_count() == 0:
        sys.exit("CTranslate2 sees no GPU")
    with tempfile.TemporaryDirectory() as folder:
        save_model(folder)
        model = ctranslate2.models.Whisper(folder, device="cuda", compute_type="float32")
    if options(__doc__).fill_card:
        fill_card()
    features = np.random.default_rng(1).standard_normal((1, BANDS, FRAMES), dtype=np.float32)
    # The numbers are not compared: they pass through CTranslate2's own kernels, which a simulator leaves out.
    encoded = model.encode(ctranslate2.StorageView.from_array(features))
    if encoded.device != "cuda" or encoded.shape != [1, FRAMES // 2, WIDTH]:
        sys.exit(f"the output is on {encoded.device}, with a shape of {encoded.shape}")
    encoded.to_device(ctranslate2.Device.cpu)
    print(f"CTranslate2 {ctranslate2.__version__} ran on the GPU")


if __name__ == "__main__":
    main()
