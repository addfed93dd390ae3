"""`make chaos`: kill, freeze and move workers and brokers under load, then count every call."""
