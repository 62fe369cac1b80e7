"""Plans, spectrograms and sound features, against their definitions in NumPy."""

import framestride as fs
import numpy as np
import pytest
from framestride.fft import Callback
from numpy.testing import assert_allclose
from test_tensors import host, on

NOISE = np.random.default_rng(0).standard_normal((2, 3000)).astype("float32")


def close(actual, expected):
    actual = actual if isinstance(actual, np.ndarray) else host(actual)
    assert actual.shape == expected.shape
    assert_allclose(actual, expected, atol=2e-6 * abs(expected).max())


def spectra(signal, length, hop):
    padded = np.pad(signal.astype("d"), [(0, 0), (length // 2,) * 2], "reflect")
    frames = np.lib.stride_tricks.sliding_window_view(padded, length, -1)[:, ::hop]
    return np.fft.rfft(frames * np.hanning(length + 1)[:-1]).swapaxes(1, 2)


def test_a_plan_is_real_if_its_dtype_is_and_takes_any_strides(device):
    signal = NOISE[:, :48]
    real, x = fs.fft.plan((2, 48), "float32", axes=(1,), device=device), on(device, signal)
    close(real(x), np.fft.rfft(signal))
    close(real(x.flip(1)), np.fft.rfft(signal[:, ::-1]))
    out = fs.zeros((25, 2), "complex64", device).T
    assert real(x, out=out) is out and "pass 1" in repr(real)
    close(out, np.fft.rfft(signal))

    z = x.cast("complex64")
    fs.fft.plan((2, 48), np.dtype("F"), kind="ifft", norm="ortho", device=device)(z, out=z)
    close(z, np.fft.ifft2(signal, norm="ortho"))


def test_a_plan_refuses_another_input():
    plan = fs.fft.plan(8, "complex64")
    for other in (np.zeros(9, "F"), np.zeros(8, "D")):
        with pytest.raises(ValueError, match=r"the plan is for complex64 of \[8\] on cpu"):
            plan(other)
    with pytest.raises(ValueError, match="kind"):
        fs.fft.plan(8, "complex64", kind="dct")


def test_callbacks_run_in_their_order(device):
    signal, window, gains = NOISE[:, :20], np.hanning(20), np.exp(1j * np.arange(17), dtype="F")
    load = [Callback.window(window), Callback.scale(3)]
    store = [Callback.multiply_conjugate(gains), Callback.real_part()]
    plan = fs.fft.plan((2, 20), "float32", [1], s=[32], device=device, load=load, store=store)
    close(plan(on(device, signal)), (np.fft.rfft(3 * window * signal, 32) * gains.conj()).real)


def test_the_short_time_transform_and_its_inverse(device):
    window, expected = fs.signal.hann_window(64), spectra(NOISE, 64, 16)
    result = fs.signal.stft(on(device, NOISE), 64, window=window)
    close(result, expected)
    close(fs.signal.istft(result, 64, window=window, length=3000), NOISE)
    close(fs.signal.stft(NOISE, 64, window=window, store=[Callback.magnitude()]), abs(expected))


def test_cosine_and_sine_transforms(device):
    signal, angles = NOISE[:, :12], np.pi / 12 * (np.arange(12)[:, None] + 0.5)
    close(fs.fft.dct(on(device, signal)), 2 * signal @ np.cos(angles * np.arange(12)))
    close(fs.fft.dst(on(device, signal)), 2 * signal @ np.sin(angles * np.arange(1, 13)))
    close(fs.fft.idct(fs.fft.dct(signal, 3, axis=0, norm="ortho"), 3, axis=0, norm="ortho"), signal)
    close(fs.fft.idst(fs.fft.dst(signal, n=15))[:, :12], signal)
    close(fs.fft.dct(signal, n=5), fs.fft.dct(signal[:, :5]))
    with pytest.raises(ValueError, match="type must be 2 or 3, not 1"):
        fs.fft.dct(signal, 1)


@pytest.mark.parametrize("mode", ["full", "same", "valid"])
def test_convolution_and_correlation(device, mode):
    signal, taps = NOISE[0, :50], [1, -2, 0.5, 4, 3]
    close(fs.signal.convolve(on(device, signal), taps, mode), np.convolve(signal, taps, mode))
    turned = np.multiply(taps, 1 + 2j)
    close(fs.signal.correlate(signal, turned, mode), np.correlate(signal, turned, mode))


def test_mel_filters_are_triangles_that_are_evenly_spaced_in_pitch():
    weights = fs.signal.mel_filters(8000, 8000, 5, f_min=100, f_max=3000, dtype="float64").numpy()
    corners = np.geomspace(700 + 100, 700 + 3000, 7) - 700
    for band, row in enumerate(weights):
        assert_allclose(
            row, np.interp(np.arange(4001), corners[band : band + 3], [0, 1, 0]), atol=1e-9
        )
    slaneys = fs.signal.mel_filters(8000, 8000, 40, mel_scale="slaney", norm="slaney").numpy()
    assert_allclose(slaneys.sum(1), 1, rtol=1e-3)
    steps = np.diff(slaneys.argmax(1))
    assert np.ptp(steps[:15]) <= 1 and steps[-1] > 3 * steps[0]


def test_the_mel_features(device):
    signal, options = (
        NOISE * np.float32([[1], [1e-3]]),
        {"n_fft": 200, "hop_length": 80, "n_mels": 20},
    )
    power = fs.signal.mel_filters(8000, 200, 20).numpy() @ abs(spectra(signal, 200, 80)) ** 2
    x, decibels = on(device, signal), 10 * np.log10(power)
    close(fs.signal.mel_spectrogram(x, 8000, **options), power)
    close(fs.signal.log_mel_spectrogram(x, 8000, **options), decibels)
    floors = decibels.max((1, 2), keepdims=True) - 10
    close(
        fs.signal.log_mel_spectrogram(x, 8000, top_db=10, **options), np.maximum(decibels, floors)
    )
    close(fs.signal.mfcc(x, 8000, 7, **options), fs.fft.dct(decibels, axis=1, norm="ortho")[:, :7])
    assert_allclose(fs.signal.log_mel_spectrogram(np.zeros(400), 8000), -100)


def test_whisper_gets_a_window_for_each_30_seconds(tmp_path):
    sound = np.resize(NOISE[0] / 8, 31 * 16000)
    fs.save_audio(tmp_path / "a.wav", sound, 16000, codec="pcm_f32le")
    features = fs.signal.whisper_features(tmp_path / "a.wav")
    windows = np.pad(sound, (0, 29 * 16000)).reshape(2, -1)
    filters = fs.signal.mel_filters(16000, 400, 80, mel_scale="slaney", norm="slaney").numpy()
    logs = np.log10(np.maximum(filters @ abs(spectra(windows, 400, 160)[..., :-1]) ** 2, 1e-10))
    expected = (np.maximum(logs, logs.max((1, 2), keepdims=True) - 8) + 4) / 4
    assert_allclose(features, expected, atol=1e-4)
    assert_allclose(
        fs.signal.whisper_features(np.zeros((2, 0), "f"), n_mels=128),
        np.full((2, 1, 128, 3000), -1.5),
    )


@pytest.mark.parametrize(
    ("kind", "words", "keywords"),
    [
        (ValueError, "neither may be 0", {"n_mels": 0}),
        (ValueError, "range must rise", {"f_min": 5000}),
        (ValueError, "mel_scale", {"mel_scale": "bark"}),
        (ValueError, "window must be at most 400", {"win_length": 401}),
        (ValueError, "win_length cannot be 0", {"win_length": 0}),
        (ValueError, "cannot give 40", {"n_mels": 39}),
        (TypeError, "try 'n_mels'", {"n_mel": 3}),
    ],
)
def test_bad_options_are_named(kind, words, keywords):
    with pytest.raises(kind, match=words):
        fs.signal.mfcc(NOISE, 8000, **keywords)


def test_nothing_is_dropped_in_silence():
    turn, ones = Callback.multiply(np.full(8, 1j)), np.ones(8, "float32")
    with pytest.raises(ValueError, match="make the input complex"):
        fs.fft.plan(8, "float32", load=[turn])
    close(fs.fft.plan(8, "float32", kind="fft", load=[turn])(ones), np.fft.fft(1j * ones))
    close(fs.fft.plan(8, "float32", load=[turn, Callback.power()])(ones), np.fft.rfft(ones))
    with pytest.raises(TypeError, match="must be real"):
        Callback.scale(np.complex64(1j))
    with pytest.raises(TypeError, match="lack the phase"):
        fs.signal.istft(abs(fs.signal.stft(NOISE, 16)), 16)
    with pytest.raises(ValueError, match="window cannot be empty"):
        fs.signal.stft(NOISE, 16, window=[])


def test_sound_of_int16_has_the_levels_of_floats():
    samples = (NOISE[0] * 4000).astype("int16")
    for feature in (lambda x: fs.signal.mfcc(x, 8000), fs.signal.whisper_features):
        expected = feature(samples / np.float32(32768))
        assert_allclose(feature(samples), expected, atol=1e-4)
        with pytest.raises(TypeError, match="or int16, not int32"):
            feature(samples.astype("int32"))
