"""What the formats that have Arrow's types share. pyarrow reads their schemas."""

try:
    import pyarrow  # noqa: F401
except ModuleNotFoundError as error:
    raise ModuleNotFoundError(
        'Parquet, Arrow and JSON Lines need pyarrow: pip install "fastread[tables]"', name="pyarrow"
    ) from error
