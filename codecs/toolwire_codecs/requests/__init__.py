"""The transcript, and what the providers' readers and writers of whole requests share."""
