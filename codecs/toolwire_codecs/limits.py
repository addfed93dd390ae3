"""Limits on one record and on one tool's result. It is light, so that settings may import it."""

MAX_RECORD_BYTES = 32 * 1024 * 1024
MAX_RECORD_EVENTS = 100_000
DEFAULT_RESULT_LIMIT = 1_000_000
SMALLEST_RESULT_LIMIT = 200
