"""Executors under faults, judged by their tool's own ledger."""
