"""File formats. Each turns a file into layouts once, at open, and is then done with it."""
