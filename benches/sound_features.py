"""Times the log-mel of ten minutes of sound, alternating with torchaudio and transformers."""

from functools import partial

import framestride as fs
import numpy as np
import torch
from timing import best_milliseconds
from torchaudio.transforms import AmplitudeToDB, MelSpectrogram
from transformers import WhisperFeatureExtractor

RATE = 16_000
SOUND = np.random.default_rng(0).uniform(-0.5, 0.5, 600 * RATE).astype("float32")
MAX_DIFFERENCE = 1e-2


def main() -> None:
    """Both jobs use Whisper's frames and filters, so all four sides do the same work."""
    mel = MelSpectrogram(RATE, hop_length=160, n_mels=80, mel_scale="slaney", norm="slaney")
    log_mel = partial(
        fs.signal.log_mel_spectrogram, hop_length=160, n_mels=80, mel_scale="slaney", norm="slaney"
    )
    extractor, windows = WhisperFeatureExtractor(), list(SOUND.reshape(-1, 30 * RATE))
    jobs = {
        "torchaudio": (
            lambda: log_mel(SOUND, RATE),
            lambda: AmplitudeToDB()(mel(torch.from_numpy(SOUND))).numpy(),
        ),
        "transformers": (
            lambda: fs.signal.whisper_features(SOUND),
            lambda: extractor(windows, sampling_rate=RATE, return_tensors="np").input_features,
        ),
    }
    for name, sides in jobs.items():
        if not abs(sides[0]() - sides[1]()).max() < MAX_DIFFERENCE:
            raise SystemExit(f"the features differ from those of {name}")
        own, peer = best_milliseconds(sides, rounds=7)
        print(f"log-mel {own:7.1f} ms   {name:<13}{peer:7.1f} ms   {peer / own:.2f}x")

    plan, (x, y) = fs.fft.plan(2, "complex64"), (fs.zeros(2, "complex64") for _ in range(2))
    [thousand] = best_milliseconds([lambda: [plan(x, out=y) for _ in range(1000)]], rounds=50)
    print(f"A call of a plan for two points takes {thousand:.2f} µs")


if __name__ == "__main__":
    main()
