"""Tar files: where their members lie, and WebDataset's samples as a table."""
