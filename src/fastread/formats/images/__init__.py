"""Image folders, as Hugging Face `datasets` and torchvision lay them out."""

from fastread.formats.images.opening import open_images

__all__ = ["open_images"]
