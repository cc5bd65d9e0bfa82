"""Image folders, as Hugging Face `datasets` and torchvision lay them out."""

from fastread.formats.images.decoding import decode_images
from fastread.formats.images.opening import has_images, open_images

__all__ = ["decode_images", "has_images", "open_images"]
