"""JSON with every digit kept: whole values, values left as bytes, and text that is still coming."""
