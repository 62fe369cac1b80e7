"""Crops and resizes that a `VideoDecoder` applies while it converts a picture."""

from ._pipeline import CenterCrop, DecoderTransform, RandomCrop, Resize

__all__ = ["CenterCrop", "DecoderTransform", "RandomCrop", "Resize"]
