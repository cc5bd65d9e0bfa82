"""Private. Where bytes lie: from paths to blobs, and the cache folder."""
