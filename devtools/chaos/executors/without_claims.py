"""`toolwire`, but no call ever finds its earlier claim. The chaos run must catch this."""

import sys
import uuid

from toolwire_workers.cli import main
from toolwire_workers.executor import calls

if __name__ == "__main__":
    calls.row_id = lambda _: uuid.uuid4().hex
    sys.exit(main())
