"""The default limits on one record. This module is light, so that the settings may import it."""

MAX_RECORD_BYTES = 32 * 1024 * 1024
MAX_RECORD_EVENTS = 100_000
