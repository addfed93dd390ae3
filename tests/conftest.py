import signal

from hypothesis import HealthCheck, settings

pytest_plugins = ["tests.support.offline", "tests.support.kafka", "tests.support.fixtures"]

# A run started in the background ignores Ctrl-C, and its child processes would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")
