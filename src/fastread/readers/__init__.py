"""Private. The lazy tree behind each source, which turns wanted rows into requests to the core."""
