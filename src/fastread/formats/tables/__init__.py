"""What the formats that have Arrow's types share. pyarrow reads their schemas."""

try:
    import pyarrow as pyarrow
except ModuleNotFoundError as error:
    raise ModuleNotFoundError(
        'Parquet, Arrow and zstd files need pyarrow: pip install "fastread[tables]"', name="pyarrow"
    ) from error
