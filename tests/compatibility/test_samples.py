"""Format 1 of wrapped records and of envelopes. The samples are kept, never regenerated."""

from msgspec import Raw

from tests.support import ROOT
from tests.support.engine import Run
from tests.support.streams import DIALECTS
from toolwire_codecs.json.raw import members
from toolwire_codecs.json.values import encode

SAMPLES = ROOT / "tests" / "samples"


def without_newer_fields(envelope, saved):
    """Fields may be added to format 1. All that the sample has must stay, to the byte."""
    if not (envelope.startswith(b"{") and saved.startswith(b"{")):
        return envelope
    now, then = members(envelope), members(saved)
    kept = {key: bytes(value) for key, value in now.items() if key in then}
    for key in kept.keys() - {"call", "wire", "meta"}:  # these hold the user's own keys
        kept[key] = without_newer_fields(kept[key], bytes(then[key]))
    return encode({key: Raw(value) for key, value in kept.items()})


def dialects_in(path):
    records = path.read_bytes().splitlines()
    run = Run().feed(records).close()
    saved = path.with_name(path.name.replace("records", "envelopes")).read_bytes().splitlines()
    assert len(run.encoded) == len(saved)
    assert list(map(without_newer_fields, run.encoded, saved)) == saved
    assert not run.letters
    return {call["dialect"] for call in run.calls}


def test_the_sample_records_give_the_sample_envelopes_byte_for_byte():
    """A new dialect brings a pair of files of its own."""
    assert set().union(*map(dialects_in, SAMPLES.glob("records-v1*.jsonl"))) == set(DIALECTS)
