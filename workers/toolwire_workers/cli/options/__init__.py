"""From a command's `Options` struct to its flags, variables and config keys, and back."""
