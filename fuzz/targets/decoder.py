"""The decoder agrees with the standard library, wherever the text is cut."""

from fuzz import reference
from toolwire_codecs.findings import Fault
from toolwire_codecs.json.arguments import ArgumentDecoder, Structure
from toolwire_codecs.json.values import Decoded, decode

MAX_DEPTH = 128


def check(data: bytes) -> None:
    text = data.decode(errors="replace")
    step = 1 + len(data) % 7 + len(data) // 100
    result = _decode([text])
    assert _decode(_cut(text, step)) == result, "the cuts changed the result"

    expected = reference.parse(text)
    if expected is reference.REFUSED:
        assert isinstance(result, Fault), "bad JSON was accepted"
    elif reference.depth(expected) > MAX_DEPTH:
        assert isinstance(result, Fault) and result.code == "depth_exceeded"
    else:
        assert isinstance(result, Decoded), f"good JSON was refused: {result}"
        assert reference.same(result.value, expected), "the value changed"
        assert reference.same(reference.parse(result.compact), expected), "the text changed"
        if isinstance(expected, dict | list):
            _check_progress(text.strip(), step)


def _decode(pieces: list[str]) -> Decoded | Fault:
    decoder = ArgumentDecoder(MAX_DEPTH, max_bytes=100_000)
    for piece in pieces:
        decoder.feed(piece)
        _ = decoder.structure  # short texts are not scanned unless somebody asks
    text = decoder.text()
    return text if isinstance(text, Fault) else decode(text, MAX_DEPTH)


def _check_progress(text: str, step: int) -> None:
    structure = Structure(MAX_DEPTH)
    for piece in _cut(text, step):
        assert not structure.closed, "a part of the value passed for all of it"
        structure.feed(piece)
        assert not structure.broken, "the start of good JSON was called broken"
    assert structure.closed, "the end of the value was missed"


def _cut(text: str, step: int) -> list[str]:
    return [text[start : start + step] for start in range(0, len(text), step)]
