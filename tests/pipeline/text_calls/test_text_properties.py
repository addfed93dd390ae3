"""What holds of any text, made here of calls, pieces of calls, quotation marks and prose."""

from random import Random

import pytest

from tests.support.text_calls import JSON, PAID, WRITTEN, run

MARKUP = list(WRITTEN.values())
PROSE = (
    *("\n", "\n", " ", "Done.\n", "so ", "Like this:\n", "`", "```\n", "\n> ", '"', "'", "{", "]"),
    *("<think>", "</think>", "<tool_call>", "\U0001f600", "A long answer.\n" * 170),
)


def text_of(random):
    parts = []
    for _ in range(random.randint(0, 5)):
        markup = random.choice(MARKUP).replace("Ann", random.choice(["Ann", "\U0001f600" * 1500]))
        start, end = sorted(random.choices(range(len(markup)), k=2))
        parts += random.choices(PROSE, k=random.randint(0, 2))
        parts.append(random.choice([markup, markup, markup, markup[:end], markup[start:]]))
    return "".join(parts)


def cut_anywhere(text, random):
    """Between the halves of a surrogate pair too."""
    units = text.replace("\U0001f600", "\ud83d\ude00")
    cuts = sorted(random.choices(range(len(units) + 1), k=random.choice([1, 5, 60])))
    return [units[start:end] for start, end in zip([0, *cuts], [*cuts, None], strict=True)]


def test_where_the_text_is_cut_never_changes_the_result():
    seen = set()
    for seed in range(200):
        random = Random(seed)
        text, reasoning = text_of(random), text_of(random)
        limit = random.choice([300, 900_000])
        whole = run(text, reasoning, max_argument_bytes=limit)
        pieces = cut_anywhere(text, random), cut_anywhere(reasoning, random)
        assert run(*pieces, max_argument_bytes=limit).encoded == whole.encoded, seed
        seen.update(whole.verdicts)
    assert seen >= {"ok", "call_in_text", "arguments_too_large"}


def test_no_call_in_text_is_ok_unless_recover_is_set():
    recovered = 0
    for seed in range(200):
        random = Random(seed)
        real = random.choice([[], [], [("get_tide", "{}")], [("pay", JSON)]])
        case = text_of(random), text_of(random), real, random.choice(["stop", "length"])
        assert set(run(*case, text_calls="reject").verdicts[len(real) :]) <= {"call_in_text"}, seed
        assert len(run(*case, text_calls="ignore").calls) == len(real), seed
        recovered += run(*case).verdicts[len(real) :].count("ok")
    assert recovered > 20


@pytest.mark.parametrize("name", ["hermes", "dsml", "harmony", "llama-list", "tool-code"])
def test_how_much_prose_comes_first_never_changes_the_result(name):
    """The scanner's runs end at every part of the call, and of the example before it."""
    example = f"Not this:\n````\n{WRITTEN[name].replace('Ann', 'Bob')}\n````\nor `[pay()]`.\n"
    for length in (*range(2100, 2620, 7), *range(3600, 4120, 7)):
        assert run("." * length + example + WRITTEN[name] + " " * 2000).runnable == [PAID], length
