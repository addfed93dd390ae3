"""Repairs that have exactly one reading, and the verdict of the tool's schema."""

from toolwire.normalize.check import Checked, check_call
from toolwire.normalize.names import repair_name
from toolwire.normalize.syntax import repair_syntax

__all__ = ["Checked", "check_call", "repair_name", "repair_syntax"]
