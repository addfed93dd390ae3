import os
import signal

from hypothesis import HealthCheck, settings

pytest_plugins = ["tests.support.kafka", "tests.support.fixtures"]

# The providers' SDKs must never look for real credentials or fetch anything.
os.environ["AWS_EC2_METADATA_DISABLED"] = "true"
os.environ["LITELLM_TELEMETRY_DISABLED"] = "true"
os.environ["LITELLM_LOCAL_MODEL_COST_MAP"] = "True"
os.environ["LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS"] = "True"
os.environ["LITELLM_LOCAL_AUTOROUTER_PRESETS"] = "True"
os.environ["LITELLM_LOCAL_BLOG_POSTS"] = "True"
os.environ["LITELLM_LOCAL_POLICY_TEMPLATES"] = "True"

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
