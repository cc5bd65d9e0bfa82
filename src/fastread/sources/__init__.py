"""Private. The public source classes: they check what the user asks, and hand it to readers."""
