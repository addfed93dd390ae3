"""One target under atheris. The arguments are the target's name, then libFuzzer's own."""

import random
import sys
from importlib import import_module

import atheris

from fuzz import CORPUS, load_check
from fuzz.mutation import JsonMutator
from fuzz.vocabulary import words_in

_VOCABULARIES = {
    "logs": "toolwire_workers.files",
    "engine": "toolwire_codecs.providers",
    "parity": "toolwire_codecs.providers",
    "projection": "toolwire_codecs",
}


def main() -> None:
    target, *flags = sys.argv[1:]
    with atheris.instrument_imports(include=["toolwire", "toolwire_codecs", "toolwire_workers"]):
        check = load_check(target)
        if target in ("logs", "parity"):
            import_module("toolwire_workers.files.yaml_cassettes")  # the product imports it late
    seeds = (path.read_bytes() for path in sorted((CORPUS / target).iterdir()))
    mutator = JsonMutator(seeds, words_in(_VOCABULARIES[target]) if target in _VOCABULARIES else ())

    def mutate(data: bytes, max_size: int, seed: int) -> bytes:
        dice = random.Random(seed)
        share = 0.5 if target in ("decoder", "logs", "parity") else 0.9  # syntax is their subject
        changed = mutator.mutate(data, dice) if dice.random() < share else b""
        return changed if 0 < len(changed) <= max_size else bytes(atheris.Mutate(data, max_size))

    atheris.Setup([target, *flags], check, custom_mutator=mutate)
    atheris.Fuzz()


if __name__ == "__main__":
    main()
