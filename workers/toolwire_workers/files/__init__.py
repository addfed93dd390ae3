"""Files as people save them, told apart by their content and never by their name."""
