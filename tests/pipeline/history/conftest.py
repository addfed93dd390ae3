import os

# Those checks need a folder of real request bodies, which the project does not ship.
collect_ignore = [] if os.environ.get("TOOLWIRE_TEST_REQUESTS") else ["test_real_requests.py"]
