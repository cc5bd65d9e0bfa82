"""Arrow's IPC files and streams, Feather, and the folders that Hugging Face's `datasets` saves."""

import fastread.formats.tables  # noqa: F401 (it says how to install pyarrow)
