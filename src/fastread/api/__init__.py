"""Private. The functions that open data. They know no format."""
