"""Spectrograms and sound features, beside those of PyTorch, torchaudio, SciPy and transformers."""

import framestride as fs
import numpy as np
import pytest
import scipy.fft
import scipy.signal
import torch
import torchaudio.transforms as theirs
from numpy.testing import assert_allclose
from transformers import WhisperFeatureExtractor

TIME = np.arange(5 * 16000) / 16000
NOISE = np.random.default_rng(0).standard_normal(TIME.shape)
SOUND = (0.3 * np.sin(900 * TIME**2) + 0.01 * NOISE).astype("float32")


@pytest.mark.parametrize("n_mels", [80, 128])
def test_whispers_input_is_that_of_transformers(n_mels):
    extractor = WhisperFeatureExtractor(feature_size=n_mels)
    expected = extractor(SOUND, sampling_rate=16000, return_tensors="np").input_features
    assert_allclose(
        fs.signal.whisper_features(SOUND, n_mels=n_mels), expected, atol=1e-4, strict=True
    )


@pytest.mark.parametrize(
    "options",
    [
        {"n_mels": 64},
        {
            "n_fft": 512,
            "win_length": 400,
            "n_mels": 40,
            "f_min": 20,
            "f_max": 7600,
            "center": False,
        },
        {"hop_length": 160, "n_mels": 80, "mel_scale": "slaney", "norm": "slaney"},
    ],
)
def test_the_mel_features_are_those_of_torchaudio(options):
    power = theirs.MelSpectrogram(16000, **options)(torch.from_numpy(SOUND))
    decibels = theirs.AmplitudeToDB(top_db=40)(power)
    cepstra = theirs.MFCC(16000, 13, melkwargs=options)(torch.from_numpy(SOUND))
    # torchaudio computes the filters' corners in float32.
    assert_allclose(fs.signal.mel_spectrogram(SOUND, 16000, **options), power, rtol=2e-3)
    ours = fs.signal.log_mel_spectrogram(SOUND, 16000, top_db=40, **options)
    assert_allclose(ours, decibels, atol=1e-2)
    assert_allclose(fs.signal.mfcc(SOUND, 16000, 13, **options), cepstra, atol=1e-2)


@pytest.mark.parametrize("options", [{}, {"hop_length": 7, "center": False, "normalized": True}])
def test_the_short_time_transform_is_pytorchs(options):
    signal, window = torch.from_numpy(NOISE[:900]), torch.hamming_window(50, dtype=torch.float64)
    expected = torch.stft(signal, 61, win_length=50, window=window, return_complex=True, **options)
    assert_allclose(fs.signal.stft(signal, 61, window=window, **options), expected, atol=1e-12)


@pytest.mark.parametrize("name", ["dct", "idct", "dst", "idst"])
@pytest.mark.parametrize("norm", [None, "ortho", "forward"])
def test_cosine_and_sine_transforms_are_scipys(name, norm):
    for values in (NOISE[:42].reshape(6, 7), NOISE[:84].view("D").reshape(6, 7)):
        for arguments in [(2, None, 0), (3, 9, 1), (3, 4, 0)]:
            mine, other = (
                getattr(module, name)(values, *arguments, norm) for module in (fs.fft, scipy.fft)
            )
            assert_allclose(mine, other, atol=1e-12, strict=True)


@pytest.mark.parametrize("mode", ["full", "same", "valid"])
def test_convolution_and_correlation_are_scipys(mode):
    large, small = NOISE[:72].reshape(8, 9), NOISE[100:112].reshape(4, 3)
    for a, b in [(large, small), (small, large)]:
        assert_allclose(
            fs.signal.convolve(a, b, mode), scipy.signal.fftconvolve(a, b, mode), atol=1e-12
        )
        assert_allclose(
            fs.signal.correlate(a, b, mode), scipy.signal.correlate(a, b, mode), atol=1e-12
        )
