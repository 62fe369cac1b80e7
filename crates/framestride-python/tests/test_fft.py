import framestride as fs
import numpy as np
import pytest
import scipy.fft

RANDOM = np.random.default_rng(0)
REALS = RANDOM.standard_normal((6, 5, 14))
COMPLEX = REALS + 1j * RANDOM.standard_normal(REALS.shape)


def assert_close(ours, theirs):
    assert (ours.shape, ours.dtype) == (theirs.shape, theirs.dtype)
    assert np.linalg.norm(ours - theirs) <= 16 * np.finfo(ours.dtype).eps * np.linalg.norm(theirs)


def signal_for(name):
    return REALS if name.startswith(("rfft", "ihfft")) else COMPLEX


@pytest.mark.parametrize("norm", [None, "ortho", "forward"])
@pytest.mark.parametrize("name", ["fft", "ifft", "rfft", "irfft", "hfft", "ihfft"])
def test_one_axis(name, norm):
    for n, axis in [(None, -1), (9, 0), (4, 1)]:
        arguments = signal_for(name), n, axis, norm
        assert_close(getattr(fs.fft, name)(*arguments), getattr(np.fft, name)(*arguments))


@pytest.mark.parametrize("suffix", ["2", "n"])
@pytest.mark.parametrize("kind", ["fft", "ifft", "rfft", "irfft"])
def test_several_axes(kind, suffix):
    ours, theirs = getattr(fs.fft, kind + suffix), getattr(np.fft, kind + suffix)
    for options in [{}, {"axes": (2, 0)}, {"s": (-1, 7), "axes": (-1, 0), "norm": "ortho"}]:
        assert_close(ours(signal_for(kind), **options), theirs(signal_for(kind), **options))


@pytest.mark.parametrize(
    "dtype", ["bool", "uint32", "int64", "float32", ">f4", ">c16", "complex64"]
)
def test_dtypes_are_promoted_as_in_numpy(dtype):
    signal = np.arange(12).astype(dtype)
    assert_close(fs.fft.fft(signal), np.fft.fft(signal))


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize("name", ["fftn", "irfftn"])
def test_none_among_the_lengths_is_the_default_one(name):
    arguments = COMPLEX, (None, 3, None), (0, 1, 2)
    assert_close(getattr(fs.fft, name)(*arguments), getattr(np.fft, name)(*arguments))


def test_any_array_that_numpy_takes():
    unaligned = np.zeros(8 * 16 + 1, "uint8")[1:].view("complex128")
    unaligned[:] = range(8)
    record = np.array([(1, x) for x in range(8)], "u1,f8")["f1"]
    for signal in [unaligned, record, list(range(8)), np.ma.array(np.arange(8.0))]:
        assert_close(fs.fft.fft(signal), np.fft.fft(np.arange(8.0)))


def test_out_may_be_the_input_overlap_it_or_have_another_precision():
    expected, shared = np.fft.fft(COMPLEX[0, 0]), np.concatenate([COMPLEX[0, 0], [0]])
    for signal, out in [
        (COMPLEX[0, 0], np.empty(14, "complex64")),
        (shared[:-1], shared[1:]),
        [COMPLEX[0, 0].copy()] * 2,
    ]:
        assert fs.fft.fft(signal, out=out) is out
        assert_close(out, expected.astype(out.dtype))


def test_tensors_stay_on_their_device(device):
    signal = REALS.astype("float32")
    spectrum = fs.fft.fftshift(fs.fft.rfft2(fs.from_dlpack(signal).to(device)), 1)
    assert spectrum.device == device
    assert_close(spectrum.to("cpu").numpy(), np.fft.fftshift(np.fft.rfft2(signal), 1))
    back = fs.fft.irfft2(fs.fft.ifftshift(spectrum, 1), out=fs.empty(signal.shape, device=device))
    assert_close(back.to("cpu").numpy(), signal)
    assert fs.fft.fftfreq(4, 0.5, device, dtype="float32").tolist() == [0, 0.5, -1, -0.5]


def test_helpers():
    assert_close(fs.fft.fftfreq(7, 0.1), np.fft.fftfreq(7, 0.1))
    assert_close(fs.fft.rfftfreq(7, 0.1), np.fft.rfftfreq(7, 0.1))
    assert fs.fft.ifftshift([0, 1, 2]).tolist() == [1, 2, 0]
    assert fs.fft.next_fast_len(1009) == 1024


@pytest.mark.parametrize(
    ("error", "call"),
    [
        (ValueError, lambda: fs.fft.fft(REALS, 0)),
        (ValueError, lambda: fs.fft.fft(REALS, -3)),
        (ValueError, lambda: fs.fft.fft(REALS, norm="unit")),
        (ValueError, lambda: fs.fft.fftn(REALS, s=(2, 2), axes=(0,))),
        (ValueError, lambda: fs.fft.fft(REALS, out=np.empty(3, complex))),
        (ValueError, lambda: fs.fft.irfft(COMPLEX[0, 0], out=np.empty(27))),
        (IndexError, lambda: fs.fft.fft(REALS, axis=3)),
        (TypeError, lambda: fs.fft.rfft(COMPLEX)),
        (TypeError, lambda: fs.fft.fft(REALS, out=np.empty_like(REALS))),
        (TypeError, lambda: fs.fft.fft(REALS.astype(np.longdouble))),
    ],
)
def test_a_mistake_raises_the_usual_exception(error, call):
    with pytest.raises(error):
        call()


@pytest.mark.parametrize("name", ["fft", "irfft", "ifft2", "rfftn", "hfftn", "ihfft2"])
def test_as_a_backend_of_scipy(name):
    function, signal = getattr(scipy.fft, name), signal_for(name)
    expected = function(signal, norm="ortho")
    with scipy.fft.set_backend(fs.fft, only=True):
        assert_close(function(signal, norm="ortho", workers=2), expected)


def test_scipy_keeps_what_we_lack():
    expected, longer = scipy.fft.dct(REALS), REALS.astype(np.longdouble)
    with scipy.fft.set_backend(fs.fft):
        assert_close(scipy.fft.dct(REALS), expected)
        assert scipy.fft.fft(longer).dtype == np.clongdouble


def test_float16_gives_float32_unless_asked(device):
    signal = fs.full(1024, 512, "float16", device)
    spectrum = fs.fft.rfft(signal)
    assert (spectrum.dtype, spectrum[0].item()) == ("complex64", 2**19)
    narrow = fs.fft.rfft(signal, norm="forward", out=fs.empty(513, "complex32", device))
    back = fs.fft.irfft(narrow, norm="forward")
    assert (back.dtype, back.tolist()) == ("float32", [512] * 1024)
