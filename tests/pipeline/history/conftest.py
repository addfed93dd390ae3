import os

# Those checks need folders of real requests and responses, which the project does not ship.
collect_ignore = [] if os.environ.get("TOOLWIRE_TEST_REQUESTS") else ["test_real_requests.py"]
collect_ignore += [] if os.environ.get("TOOLWIRE_TEST_RECORDED") else ["test_real_replies.py"]
