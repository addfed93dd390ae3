"""Format 1 of wrapped records and of envelopes. The samples are kept, never regenerated."""

from tests.support import ROOT
from tests.support.engine import Run
from tests.support.streams import DIALECTS

SAMPLES = ROOT / "tests" / "samples"


def dialects_in(path):
    records = path.read_bytes().splitlines()
    run = Run().feed(records).close()
    assert (
        run.encoded
        == path.with_name(path.name.replace("records", "envelopes")).read_bytes().splitlines()
    )
    assert not run.letters
    return {call["dialect"] for call in run.calls}


def test_the_sample_records_give_the_sample_envelopes_byte_for_byte():
    """A new dialect brings a pair of files of its own."""
    assert set().union(*map(dialects_in, SAMPLES.glob("records-v1*.jsonl"))) == set(DIALECTS)
