"""TFRecord shards: indexed once, then read at random and verified on every read."""

from fastread.formats.tfrecord.opening import open_tfrecord
from fastread.formats.tfrecord.shard import is_tfrecord

__all__ = ["is_tfrecord", "open_tfrecord"]
