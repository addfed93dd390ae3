"""Format 1 of wrapped records and of envelopes. The samples are kept, never regenerated."""

from tests.support import ROOT
from tests.support.engine import Run
from tests.support.streams import DIALECTS

SAMPLES = ROOT / "tests" / "samples"


def test_the_sample_records_give_the_sample_envelopes_byte_for_byte():
    records = (SAMPLES / "records-v1.jsonl").read_bytes().splitlines()
    run = Run().feed(records).close()
    assert run.encoded == (SAMPLES / "envelopes-v1.jsonl").read_bytes().splitlines()
    assert {call["dialect"] for call in run.calls} == set(DIALECTS)
    assert not run.letters
