"""Zarr 2 and 3, in a folder, a zip file or behind a URL.

zarr-python parses each array's metadata. The core finds, fetches and decodes the chunks.
"""
