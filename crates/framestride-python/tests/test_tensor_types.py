import pickle
import subprocess
import sys

import framestride as fs
import numpy as np
import pytest
from clips import results_of_each_reader
from numpy.testing import assert_array_equal


def test_every_reader_gives_numpys_arrays_from_any_device(clip, device):
    arrays = results_of_each_reader(clip, device=device, tensor_type=np.ndarray)
    for array, tensor in zip(arrays, results_of_each_reader(clip, device=device), strict=True):
        assert (type(array), type(tensor)) == (np.ndarray, fs.Tensor)
        assert_array_equal(array, tensor.cpu().numpy(), strict=True)


@pytest.mark.parametrize("on_error", ["skip", "zeros"])
def test_the_rows_of_a_batch_are_views_of_it(clip, device, on_error):
    selections = [fs.Selection.indices([index]) for index in (0, 1, 30)]
    options = {"device": device, "tensor_type": np.ndarray, "on_error": on_error}
    batch = fs.load_batch([clip, b"junk", clip], selections, **options)
    assert np.shares_memory(batch.rows[2].data, batch.data[-1])
    assert not np.shares_memory(batch.rows[0].data, batch.data[1:])


def test_a_pickle_keeps_the_type(clip):
    kinds = fs.VideoDecoder, fs.AudioDecoder
    video, audio = pickle.loads(
        pickle.dumps([kind(clip, tensor_type=np.ndarray) for kind in kinds])
    )
    assert type(video[0]) is type(audio.get_all_samples().data) is np.ndarray


def test_the_package_imports_no_other_until_it_is_needed(tmp_path):
    for name in ["torch", "ray"]:
        (tmp_path / f"{name}.py").write_text("raise SystemExit(__name__)")
    program = "import framestride as fs; print(hasattr(fs, 'other')); fs.torchcodec"
    done = subprocess.run([sys.executable, "-c", program], cwd=tmp_path, capture_output=True)
    assert (done.stdout, done.stderr) == (b"False\n", b"torch\n")


def test_a_pytorch_that_lacks_the_registries_is_still_imported(tmp_path):
    (tmp_path / "torch.py").write_text("version = 9")
    program = "import framestride, torch; print(torch.version, type(torch.__loader__).__name__)"
    done = subprocess.run([sys.executable, "-c", program], cwd=tmp_path, capture_output=True)
    assert done.stdout == b"9 SourceFileLoader\n" and b"cannot register with torch" in done.stderr
