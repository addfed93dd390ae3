"""What `explain` and `diff` work out."""
