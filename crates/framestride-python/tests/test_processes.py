"""Pickles, other processes, threads and signals."""

import io
import multiprocessing
import pickle
import signal
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from itertools import starmap

import framestride as fs
import numpy as np
import pytest
from clips import FRAMES, numbers


def in_child(method, function, *arguments):
    """Under `fork` the arguments are inherited, and under `spawn` they are pickled."""
    child = multiprocessing.get_context(method).Process(target=function, args=arguments)
    child.start()
    child.join(120)
    child.kill()
    assert child.exitcode == 0


def check_decoders(video, audio):
    assert numbers(video[::-7]) == list(range(FRAMES))[::-7]
    assert video[0].shape == (3, 48, 32)
    assert audio.get_samples_played_in_range(1, 2).data.shape == (1, 4000)


@pytest.mark.parametrize("method", ["fork", "spawn"])
@pytest.mark.parametrize("as_bytes", [False, True])
def test_decoders_work_in_a_child_after_use_in_the_parent(clip, method, as_bytes):
    source = clip.read_bytes() if as_bytes else clip
    decoders = fs.VideoDecoder(source, size=(48, 32)), fs.AudioDecoder(source, sample_rate=4000)
    check_decoders(*decoders)
    in_child(method, check_decoders, *decoders)
    check_decoders(*decoders)


def test_a_pickle_finds_its_file_from_another_folder(clip, monkeypatch, tmp_path):
    monkeypatch.chdir(clip.parent)
    selection = fs.Selection.clips_at_random_indices(num_clips=3, num_frames_per_clip=2, seed=1)
    decoder = fs.VideoDecoder(clip.name)
    pickled = pickle.dumps((decoder, selection))
    monkeypatch.chdir(tmp_path)
    again, same = pickle.loads(pickled)
    assert numbers(again.get_frames(same).data) == numbers(decoder.get_frames(selection).data)
    assert same.frames_per_clip == 2


def test_a_decoder_of_a_file_object_refuses_to_be_pickled(clip):
    with pytest.raises(TypeError, match="path or bytes"):
        pickle.dumps(fs.VideoDecoder(io.BytesIO(clip.read_bytes())))


def test_a_gpu_is_refused_after_fork(gpu):
    tensors = [fs.full(3, 1, device=gpu)]

    def use():
        for work in [lambda: tensors[0] + 1, tensors[0].tolist, lambda: fs.zeros(1, device=gpu)]:
            with pytest.raises(RuntimeError, match="fork"):
                work()
        del work
        tensors.clear()
        fs.release_memory()
        assert fs.full(1, 2).tolist() == [2]

    in_child("fork", use)
    assert (tensors[0] + 1).tolist() == [2] * 3


def test_a_tensor_that_was_busy_at_the_fork_gives_a_result_or_an_error():
    tensor, is_done = fs.zeros((8, 8)), threading.Event()

    def keep_busy():
        while not is_done.is_set():
            fs.mul(tensor, 2, out=tensor)

    def use():
        signal.alarm(60)
        try:
            assert (tensor @ tensor).tolist() == [[0] * 8] * 8
        except ValueError as error:
            assert "when the process forked" in str(error)
        assert fs.fft.fft(fs.full(2, 1)).tolist() == [2, 0]

    with ThreadPoolExecutor(1) as pool:
        busy = pool.submit(keep_busy)
        try:
            for _ in range(50):
                in_child("fork", use)
        finally:
            is_done.set()
        busy.result()


def test_threads_share_a_decoder_of_a_file_object(clip):
    decoder = fs.VideoDecoder(io.BytesIO(clip.read_bytes()))
    with ThreadPoolExecutor(4) as pool:
        assert list(map(numbers, pool.map(decoder.__getitem__, range(FRAMES)))) == list(
            range(FRAMES)
        )


def test_the_gil_is_released():
    signal, started, ticks = np.ones(1 << 20, "complex64"), threading.Event(), []
    other = threading.Thread(target=lambda: started.wait() and ticks.append(1))
    interval = sys.getswitchinterval()
    tensor, out = fs.from_dlpack(signal), fs.empty(signal.shape, "complex64")
    # Python now never forces a thread switch, so the other runs only if a call releases the GIL.
    sys.setswitchinterval(1000)
    try:
        other.start()
        started.set()
        assert any(fs.neg(tensor, out=out) is out and ticks for _ in range(10_000))
    finally:
        sys.setswitchinterval(interval)
        other.join()


def test_ctrl_c_stops_a_long_call(clip):
    selection, sources = fs.Selection.indices([59]), [clip] * 100_000
    before = signal.signal(signal.SIGALRM, signal.default_int_handler)
    requests = [(source, selection._native, fs._native.Format(size=1)) for source in sources]
    arguments, results = (requests, requests[0][2], "cpu", False), []
    signal.setitimer(signal.ITIMER_REAL, 0.5)
    try:
        # `extend` keeps a result even if the handler runs only once the call has returned.
        with pytest.raises(KeyboardInterrupt):
            results.extend(starmap(fs._native.load_batch, [arguments]))
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, before)
    assert not results
    assert numbers(fs.VideoDecoder(clip)[59]) == 59
