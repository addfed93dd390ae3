import os

# Those checks need a folder of other people's recordings, which the project does not ship.
collect_ignore = [] if os.environ.get("TOOLWIRE_TEST_SAMPLES") else ["test_real_samples.py"]
