"""What the arrays and attributes of a `Container` mean together, whatever its format."""
