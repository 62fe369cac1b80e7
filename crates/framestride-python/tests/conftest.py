import os

import framestride as fs
import pytest
from clips import write_numbered


@pytest.fixture(scope="session")
def clip(tmp_path_factory):
    return write_numbered(tmp_path_factory.mktemp("clips") / "numbered.mp4")


def require(backend):
    try:
        return fs.zeros(1, device=backend).device
    except RuntimeError as absent:
        if backend in os.environ.get("FRAMESTRIDE_EXPECT_DEVICES", "").split(","):
            raise
        pytest.skip(str(absent))


@pytest.fixture(params=["cpu", "vulkan", "cuda", "hip"])
def device(request):
    return require(request.param)


@pytest.fixture(params=["vulkan", "cuda", "hip"])
def gpu(request):
    return require(request.param)


@pytest.fixture(params=["cuda", "hip"])
def streamed_gpu(request):
    return require(request.param)
