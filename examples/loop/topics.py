"""Where the parts of the loop meet."""

import os

SERVERS = os.environ.get("TOOLWIRE_BOOTSTRAP_SERVERS", "localhost:9092")
NAME = os.environ.get("LOOP_NAME", "loop")
EVENTS = f"{NAME}-events"  # agent -> worker
CALLS = f"{NAME}-calls"  # worker -> executor and agent
RESULTS = f"{NAME}-results"  # executor -> agent
DEAD_LETTERS = f"{NAME}-dead-letters"
