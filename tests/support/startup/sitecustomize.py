"""Python imports this at its start, in each process that has this folder on its PYTHONPATH."""

import network_guard  # noqa: F401
