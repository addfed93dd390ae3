"""Logs as people save them, told apart by their content and never by their name."""

from toolwire_workers.files.reader import LogReader, read_log
from toolwire_workers.files.records import LogRecord, Unreadable

__all__ = ["LogReader", "LogRecord", "Unreadable", "read_log"]
