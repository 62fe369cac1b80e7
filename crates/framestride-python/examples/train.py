"""Trains a small classifier on a folder that has a folder of videos for each class."""

import argparse
from pathlib import Path

import framestride as fs
import torch
from torch import nn

FRAMES, STRIDE, SIDE = 8, 4, 112


def load_clip(path: Path) -> torch.Tensor:
    """A random clip, cropped and flipped at random, as `[channels, frames, height, width]`."""
    decoder = fs.VideoDecoder(
        path,
        size=fs.RandomResizedCrop(SIDE, scale=(0.5, 1.0)),
        horizontal_flip=fs.RandomFlip(),
        normalize="imagenet",
        tensor_type=torch.Tensor,
    )
    clips = fs.samplers.clips_at_random_indices(
        decoder, num_frames_per_clip=FRAMES, num_indices_between_frames=STRIDE
    )
    return clips.data[0].transpose(0, 1)


class Clips:
    def __init__(self, folder: Path) -> None:
        self.paths = sorted(folder.glob("*/*.mp4"))
        self.classes = sorted({path.parent for path in self.paths})

    def __len__(self) -> int:
        return len(self.paths)

    def __getitem__(self, index: int) -> tuple[torch.Tensor, int]:
        return load_clip(self.paths[index]), self.classes.index(self.paths[index].parent)


def one_thread(_worker: int) -> None:
    """Uses one thread in each worker, because the workers already occupy all the cores."""
    fs.set_num_threads(1)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--epochs", type=int, default=5)
    arguments = parser.parse_args()

    torch.manual_seed(0)
    clips = Clips(arguments.folder)
    loader = torch.utils.data.DataLoader(
        clips, batch_size=8, shuffle=True, num_workers=2, worker_init_fn=one_thread
    )
    features = nn.Conv3d(3, 16, 3, stride=2), nn.ReLU(), nn.AdaptiveAvgPool3d(1), nn.Flatten()
    model = nn.Sequential(*features, nn.Linear(16, len(clips.classes)))
    optimizer = torch.optim.Adam(model.parameters(), lr=0.01)
    for epoch in range(arguments.epochs):
        total = 0.0
        for batch, labels in loader:
            loss = nn.functional.cross_entropy(model(batch), labels)
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            total += loss.item()
        print(f"epoch {epoch}: loss {total / len(loader):.4f}")


if __name__ == "__main__":
    main()
