"""Image folders, as Hugging Face `datasets` and torchvision lay them out."""

from fastread.formats.images.opening import has_images, open_images, splits_of

__all__ = ["has_images", "open_images", "splits_of"]
