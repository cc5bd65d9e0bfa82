"""Parquet. pyarrow reads the schema, and the core reads the pages."""

import fastread.formats.tables  # noqa: F401 (says what to install if pyarrow is missing)
