import inspect
import sys
import traceback

import framestride as fs
import pytest
from numpy.testing import assert_array_equal

TWO = fs.Selection.uniform(2)
# Each is run with `clip`, `video`, `audio` and `folder`.
MISTAKES = {
    "fs.VideoDecoder(clip, sise=9)": "Decoder(): unexpected keyword argument 'sise'; try 'size'",
    "fs.VideoDecoder()": "VideoDecoder(): missing a required argument: 'source'",
    "fs.VideoDecoder(clip, size='224')": "VideoDecoder(): size: ",
    "fs.VideoDecoder(clip, size=(2, -2))": "VideoDecoder(): size: ",
    "fs.VideoDecoder(clip, size=(9, 9), letterbox=(300, 0, 0))": "VideoDecoder(): letterbox: ",
    "fs.VideoDecoder(clip, region=(1, 2))": "VideoDecoder(): region: ",
    "fs.VideoDecoder(clip, color='grey')": "VideoDecoder(): color must be one of",
    "fs.VideoDecoder(clip, dtype='real')": "VideoDecoder(): dtype: ",
    "fs.VideoDecoder(clip, normalize=True)": "VideoDecoder(): normalize must be",
    "fs.VideoDecoder(clip, stream_index='0')": "VideoDecoder(): stream_index must be int or None",
    "fs.VideoDecoder(clip, stream_index=-1)": "VideoDecoder(): stream_index cannot be -1",
    "fs.VideoDecoder(clip, index=5)": "VideoDecoder(): index must be str or",
    "fs.VideoDecoder(clip, nvdec=1)": "VideoDecoder(): nvdec must be bool or 'always', not 1",
    "fs.VideoDecoder(clip, tensor_type='torch')": "VideoDecoder(): tensor_type must be the class",
    "video.get_frames_at([0], colour='rgb')": "VideoDecoder.get_frames_at(): unexpected keyword",
    "video.get_frames_at([0], tone_map=0)": "VideoDecoder.get_frames_at(): tone_map: ",
    "video.get_frames_at([0.5])": "VideoDecoder.get_frames_at(): indices must be a sequence of int",
    "video.get_frames([0, 1])": "get_frames(): selection must be Selection, not [0, 1]",
    "video.get_all_frames('2')": "VideoDecoder.get_all_frames(): fps must be float or None",
    "video.stream([])": "VideoDecoder.stream(): selection must be Selection or None",
    "video.stream(batch_size=-2)": "VideoDecoder.stream(): batch_size cannot be -2",
    "video.save(None, format='mp4', crf=9)": "VideoDecoder.save(): unexpected keyword argument",
    "fs.AudioDecoder(clip, num_channels=1.5)": "AudioDecoder(): num_channels must be int",
    "fs.AudioDecoder(clip, sample_rate=2**40)": "AudioDecoder(): sample_rate cannot be",
    "audio.get_samples_played_in_range('1')": "in_range(): start_seconds must be float",
    "fs.load_batch([clip], [0])": "load_batch(): selection must be Selection or a sequence of",
    "fs.load_batch([clip], TWO, on_error='ignore')": "load_batch(): on_error must be one of",
    "fs.load_batch([clip], TWO, row_options=[{'sise': 1}])": "unexpected keyword argument 'sise'",
    "fs.load_images([], resize=9)": "load_images(): unexpected keyword argument 'resize'",
    "fs.Selection.uniform(2.0)": "Selection.uniform(): count must be int, not 2.0",
    "fs.Selection.indices([3, -1])": "Selection.indices(): indices cannot be -1",
    "fs.Selection.clips_at_random_indices(seed=-1)": "indices(): seed cannot be -1",
    "fs.samplers.clips_at_random_indices(video, num_clips=-1)": "(): num_clips cannot be -1",
    "fs.samplers.clips_at_random_indices(clip)": "(): decoder must be VideoDecoder",
    "fs.VideoWriter(folder / 'a.mp4', 25, quality='9')": "VideoWriter(): quality must be int",
    "fs.save_audio(folder / 'a.wav', fs.zeros(9), 8e3)": "save_audio(): sample_rate must be int",
    "fs.repack([], folder, size=9)": "repack(): unexpected keyword argument 'size'",
}  # fmt: skip


@pytest.mark.parametrize(("call", "words"), MISTAKES.items())
def test_an_error_names_the_users_call_and_keyword(call, words, clip, tmp_path):
    names = {"clip": clip, "folder": tmp_path}
    names |= {"video": fs.VideoDecoder(clip), "audio": fs.AudioDecoder(clip)}
    with pytest.raises((OverflowError, TypeError, ValueError)) as raised:
        eval(call, globals(), names)
    assert words in str(raised.value)
    shown = "".join(traceback.format_exception(raised.value))
    assert not any(word in shown for word in ["_native", "Format", "while processing"])


def test_an_error_of_the_users_own_code_stays_as_it_is(clip, tmp_path):
    mistake = TypeError("mine")

    def progress(share):
        raise mistake

    with pytest.raises(TypeError) as raised:
        fs.repack([clip], tmp_path, progress=progress)
    assert raised.value is mistake


def public_callables():
    for module in fs, fs.fft, fs.samplers:
        for item in map(vars(module).get, module.__all__):
            if inspect.isroutine(item):
                yield item
            elif inspect.isclass(item) and not issubclass(item, dict):
                members = inspect.getmembers(item, inspect.isroutine)
                yield from (member for name, member in members if not name.startswith("_"))
                yield from [item] if inspect.isfunction(item.__init__) else []


def test_every_signature_lists_its_keywords():
    signatures = {item: inspect.signature(item) for item in public_callables()}
    assert len(signatures) > 200
    for item, signature in signatures.items():
        assert all(each.kind != each.VAR_KEYWORD for each in signature.parameters.values()), item
    assert "num_clips" in signatures[fs.samplers.clips_at_random_indices].parameters
    assert signatures[fs.conv2d].parameters["stride"].default == 1


def defaults(function, options):
    parameters = inspect.signature(function).parameters
    return {name: parameters[name].default for name in options.__annotations__}


def test_the_defaults_in_a_signature_are_the_real_ones(clip):
    options = defaults(fs.VideoDecoder, fs.FrameOptions) | {"size": 20}
    video = fs.VideoDecoder(clip, size=20)
    assert_array_equal(fs.VideoDecoder(clip, **options)[7], video[7], strict=True)
    frame = video.get_frame_at(7, **defaults(video.get_frame_at, fs.FrameOptions))
    assert_array_equal(frame.data, video[7], strict=True)
    options = defaults(video.save, fs.EncodingOptions)
    assert video.save(None, TWO, format="mp4", **options) == video.save(None, TWO, format="mp4")


def test_a_module_whose_package_is_absent_is_no_attribute(monkeypatch):
    monkeypatch.setitem(sys.modules, "ray", None)
    assert not hasattr(fs, "ray")
    with pytest.raises(AttributeError, match="needs the package ray"):
        _ = fs.ray
    with pytest.raises(ImportError):
        from framestride import ray  # noqa: F401
