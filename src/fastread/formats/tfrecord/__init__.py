"""TFRecord shards: indexed once, then read at random and verified on every read."""

from fastread.formats.tfrecord.opening import open_tfrecord

__all__ = ["open_tfrecord"]
