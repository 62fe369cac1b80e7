import copy
import os
import pickle
import shutil
from concurrent.futures import ThreadPoolExecutor

import framestride as fs
import numpy as np
import pytest
from numpy.testing import assert_array_equal
from programs import FOLDER, check_call, load, recorded
from test_processes import in_child

PICTURES = np.arange(4 * 3 * 6 * 8, dtype="float32").reshape(4, 3, 6, 8)


def test_a_model_gives_pytorchs_answers_for_each_shape(device):
    check_call(load("residual", device=device), "residual")
    model = load("transformer", device=device)
    for call in (0, 1, 0):
        check_call(model, "transformer", call)


@pytest.mark.parametrize("program_form", [str, lambda path: bytearray(path.read_bytes())])
@pytest.mark.parametrize("weights_form", [str, lambda path: path.read_bytes()])
def test_each_file_is_a_path_or_bytes(program_form, weights_form):
    program, weights = program_form(FOLDER / "external.pte"), weights_form(FOLDER / "external.ptd")
    check_call(fs.Model(program, weights=weights), "external")
    with pytest.raises(ValueError, match=r"\.ptd file"):
        fs.Model(program)


def test_a_model_describes_itself():
    model = load("transformer")
    assert model.inputs[1] == fs.ValueInfo((1, 8), "bool", is_dynamic=True, is_number=False)
    assert model.methods == {"forward": fs.MethodInfo("forward", model.inputs, model.outputs)}
    signature = "forward(float32 [1, 3, 6, 8]) -> (float32 [1, 5])"
    assert repr(load("residual")) == f"<Model on cpu: {signature}>"


def test_inputs_have_any_strides_and_outputs_are_new():
    model, mirrored = load("pictures", tensor_type=np.ndarray), PICTURES[..., ::-1]
    mirrored.flags.writeable = False
    first, second = model(PICTURES)[0], model(mirrored)[0]
    assert_array_equal(first, PICTURES * 2, strict=True)
    assert_array_equal(second, mirrored * 2, strict=True)


def test_numbers_go_in_and_come_out(device):
    model, x = load("numbers", device=device), fs.full(2, 1.5, device=device)
    assert [each.is_number for each in model.inputs] == [False, True, True]
    for count, offset in [(3, 1.0), (np.int32(7), 1)]:
        scaled, following = model(x, count, offset)
        assert (scaled.tolist(), following.item()) == ([1.5 * count + 1] * 2, count + 1)
    with pytest.raises(TypeError, match="input 1"):
        model(x, 2.5, 1.0)


def test_methods_are_called_by_name_and_share_their_state():
    model = load("methods")
    for call, method in enumerate(["add", "read", "add", "read"]):
        check_call(model, "methods", call, method=method)
    assert [each.item() for each in model(method="sizes")] == [7, 2.5, True]
    with pytest.raises(ValueError, match=r"no method .forward.*add"):
        model()


def test_state_is_saved_restored_and_reset(device):
    model = load("state-and-cond", device=device)
    check_call(model, "state-and-cond", 0)
    saved = [each.cpu().numpy() for each in model.state()]
    check_call(model, "state-and-cond", 1)
    model.set_state(saved)
    check_call(model, "state-and-cond", 1)
    model.reset_state()
    check_call(model, "state-and-cond", 0)
    with pytest.raises(ValueError, match="set_state"):
        model.set_state([])


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_a_copy_has_a_state_of_its_own(device, duplicate):
    model = load("state-and-cond", device=device)
    check_call(model, "state-and-cond", 0)
    for each in (duplicate(model), model):
        assert each.device == device
        check_call(each, "state-and-cond", 1)


def test_a_pickle_needs_no_file(tmp_path):
    program, weights = (shutil.copy(FOLDER / f"external.{end}", tmp_path) for end in ("pte", "ptd"))
    pickled = pickle.dumps(fs.Model(program, weights=weights))
    os.remove(program)
    os.remove(weights)
    check_call(pickle.loads(pickled), "external")


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_a_model_works_in_a_child_after_use_in_the_parent(method):
    model = load("state-and-cond")
    check_call(model, "state-and-cond", 0)
    in_child(method, check_call, model, "state-and-cond", 1)
    check_call(model, "state-and-cond", 1)


def test_threads_share_a_model():
    model = load("pictures", tensor_type=np.ndarray)
    with ThreadPoolExecutor(4) as pool:
        for offset, outputs in enumerate(pool.map(lambda n: model(PICTURES + n), range(100))):
            assert_array_equal(outputs[0], (PICTURES + offset) * 2)


def test_a_profile_times_each_operation():
    timings = load("residual").profile(*recorded("residual", 0, "input"))
    assert sum("conv" in each.operation for each in timings) == 2
    assert all(each.seconds > 0 and "[" in each.description for each in timings)


def test_an_input_is_never_moved(gpu):
    with pytest.raises(ValueError, match=gpu):
        load("pictures", device=gpu)(PICTURES)


@pytest.mark.parametrize(
    "mistake, kind, cause",
    [
        (lambda model: model(), ValueError, "takes 1 input"),
        (lambda model: model(PICTURES[:2]), ValueError, r"must have shape \[4, 3, 6, 8\]"),
        (lambda model: model(PICTURES.astype("float64")), ValueError, "float32, and is float64"),
        (lambda model: model(PICTURES.tolist()), TypeError, "a tensor or a number, got list"),
        (lambda model: model(PICTURES, metod="forward"), TypeError, "try 'method'"),
        (lambda _: fs.Model("absent.pte"), FileNotFoundError, "absent.pte"),
        (lambda _: fs.Model(b"Not a model."), ValueError, "ExecuTorch"),
        (lambda _: fs.Model(3), TypeError, "source must be"),
    ],
)
def test_a_mistake_is_named(mistake, kind, cause):
    with pytest.raises(kind, match=cause):
        mistake(load("pictures"))


def test_a_refusal_lists_all_that_is_missing():
    program = (FOLDER / "pictures.pte").read_bytes()
    program = program.replace(b"aten::amax", b"aten::amix").replace(b"aten::sum", b"aten::sun")
    with pytest.raises(ValueError, match=r"aten::amix.*aten::sun"):
        fs.Model(program)


def test_a_loop_counts_towards_the_limit_on_steps():
    model, default = load("loops"), fs.get_limit("model_steps")
    fs.set_limit("model_steps", 50)
    try:
        with pytest.raises(ValueError, match="model_steps=50"):
            check_call(model, "loops")
    finally:
        fs.set_limit("model_steps", default)
    check_call(model, "loops")
