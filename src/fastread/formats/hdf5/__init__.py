"""HDF5, and what is built on it: netCDF-4, MATLAB v7.3, AnnData, loom, NeXus.

h5py reads the metadata. It reads data only for the self-check and as the fallback.
"""
