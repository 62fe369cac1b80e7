"""Times exported models beside PyTorch and ONNX Runtime, and a video's way to ResNet-18's logits.

The weights are random, so nothing is downloaded. The files stay in a folder for `model_memory.py`.
"""

import argparse
from collections.abc import Callable, Sequence
from copy import deepcopy
from functools import partial
from pathlib import Path
from typing import Any

import framestride as fs
import numpy as np
import onnxruntime
import torch
import torchcodec_peer
from executorch.exir import to_edge
from timing import Job, best_milliseconds
from torchvision import models

IMAGE = (1, 3, 224, 224)
MODELS: dict[str, tuple[Callable[[], torch.nn.Module], tuple[int, ...]]] = {
    "resnet18": (models.resnet18, IMAGE),
    "mobilenet_v2": (models.mobilenet_v2, IMAGE),
    "efficientnet_b0": (models.efficientnet_b0, IMAGE),
    "vit_s_16": (partial(models.VisionTransformer, 224, 16, 12, 6, 384, 1536), IMAGE),
    "r2plus1d_18": (models.video.r2plus1d_18, (1, 3, 8, 112, 112)),
}
VIDEO_FRAMES = 16
# As a share of the largest output. Deep random networks magnify rounding errors.
MAX_DIFFERENCE = 1e-3


def prepared(name: str) -> torch.nn.Module:
    """A model in which the signal neither fades to denormal numbers nor ends in a head of zeros."""
    build, shape = MODELS[name]
    torch.manual_seed(0)
    model = build().requires_grad_(False)
    for layer in model.modules():
        if isinstance(layer, torch.nn.Linear):
            layer.reset_parameters()
    torch.optim.swa_utils.update_bn([torch.randn(4, *shape[1:])], model)
    return model.eval()


def exported(model: torch.nn.Module, x: torch.Tensor) -> bytes:
    return bytes(to_edge(torch.export.export(model, (x,))).to_executorch().buffer)


def in_both_layouts(model: torch.nn.Module, rank: int) -> list[Callable[[Any], Any]]:
    order = torch.channels_last if rank == 4 else torch.channels_last_3d
    channels_last = deepcopy(model).to(memory_format=order)
    return [model, lambda x: channels_last(x.contiguous(memory_format=order))]


def best_in_turns(jobs: Sequence[Job]) -> list[float]:
    """A job repeats before the next one's turn, because idle threads of the peers keep spinning."""
    turns = [[best_milliseconds([job], rounds=5)[0] for job in jobs] for _ in range(3)]
    return [min(times) for times in zip(*turns, strict=True)]


def require_same(name: str, ours: Any, theirs: Any) -> None:
    ours, theirs = np.asarray(ours), np.asarray(theirs)
    if not abs(ours - theirs).max() < MAX_DIFFERENCE * abs(theirs).max():
        raise SystemExit(f"the outputs of {name} differ")


def compare_model(name: str, folder: Path) -> None:
    model, x, stem = prepared(name), torch.randn(MODELS[name][1]), folder / name
    stem.with_suffix(".pte").write_bytes(exported(model, x))
    torch.onnx.export(
        model, (x,), f"{stem}.onnx", input_names=["x"], external_data=False, verbose=False
    )
    torch.save(model, f"{stem}.pt")
    np.save(f"{stem}.npy", x.numpy())

    ours = fs.Model(f"{stem}.pte")
    require_same(name, ours(x)[0], model(x))
    for threads in (1, 2):
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads
        fs.set_num_threads(threads)
        torch.set_num_threads(threads)
        session = onnxruntime.InferenceSession(f"{stem}.onnx", options, ["CPUExecutionProvider"])
        jobs: list[Job] = [partial(ours, x), partial(session.run, None, {"x": x.numpy()})]
        jobs += [partial(peer, x) for peer in in_both_layouts(model, x.ndim)]
        own, onnx, *eager = best_in_turns(jobs)
        ratio = min(onnx, *eager) / own
        print(f"{name:<18}{threads:>8}{own:>13.1f}{min(eager):>9.1f}{onnx:>14.1f}{ratio:>7.2f}")


def compare_video(clip: Path) -> None:
    """Each side opens the file and takes its frames to logits, with the model already loaded."""
    fs.set_num_threads(torchcodec_peer.CORES)
    torch.set_num_threads(torchcodec_peer.CORES)
    model, side = prepared("resnet18"), IMAGE[-1]
    ours = fs.Model(exported(model, torch.randn(VIDEO_FRAMES, *IMAGE[1:])))

    def frames() -> fs.Tensor:
        video = fs.VideoDecoder(clip, size=(side, side), normalize="imagenet")
        return video.get_frames(fs.Selection.uniform(VIDEO_FRAMES)).data

    decoders, images = (
        torchcodec_peer.settings(clip, VIDEO_FRAMES, side),
        torch.from_dlpack(frames()),
    )
    torchcodec_peer.require_same(decoders[0](), images)
    require_same("resnet18", ours(images)[0], model(images))

    def chained(decode: Job, network: Callable[[Any], Any]) -> Job:
        return lambda: network(decode())

    jobs = [chained(decode, peer) for decode in decoders for peer in in_both_layouts(model, 4)]
    own, *peers = best_in_turns([chained(frames, ours), *jobs])
    print(
        f"{clip.name} to ResNet-18's logits for {VIDEO_FRAMES} frames: {own:.0f} ms, "
        f"TorchCodec with PyTorch {min(peers):.0f} ms, {min(peers) / own:.2f}x"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="where the exported models are written")
    parser.add_argument("clip", type=Path)
    parser.add_argument("--models", nargs="*", choices=MODELS, default=MODELS)
    arguments = parser.parse_args()
    torch.set_grad_enabled(False)
    print(f"{'Milliseconds':<18} Threads  framestride  PyTorch  ONNX Runtime  Ratio")
    for name in arguments.models:
        compare_model(name, arguments.folder)
    compare_video(arguments.clip)


if __name__ == "__main__":
    main()
