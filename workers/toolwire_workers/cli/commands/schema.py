"""Print the JSON Schema of an input record or of an envelope.

examples:
  toolwire schema record > record.json
  toolwire schema envelope > envelope.json
"""

import json
from typing import Annotated, Literal

from msgspec import Meta, Struct


class Options(Struct, kw_only=True):
    name: Annotated[
        Literal["record", "envelope"],
        Meta(description="record or envelope", extra={"positional": True, "metavar": "NAME"}),
    ]


def run(options: Options) -> int:
    from toolwire.json_schemas import envelope_schema, record_schema

    schema = record_schema() if options.name == "record" else envelope_schema()
    print(json.dumps(schema, indent=2))
    return 0
