"""Turn a conversation into any provider's request.

FILE is a request body of Chat, Responses, Anthropic, Gemini or Bedrock, or a saved transcript.
The new body goes to standard output, and whatever had to change to standard error.

examples:
  toolwire project request.json --target anthropic --model claude-sonnet-4-5
  toolwire project request.json --target gemini --model gemini-2.5-pro --count
  toolwire project - --target mistral --model mistral-large-latest --lossless < request.json
"""

from typing import Annotated

from msgspec import Meta, Struct

from toolwire_codecs.limits import DEFAULT_RESULT_LIMIT, SMALLEST_RESULT_LIMIT
from toolwire_codecs.targets import RequestTarget, Source
from toolwire_workers.cli.findings import with_message
from toolwire_workers.engine_options import CatalogFile, load_catalog
from toolwire_workers.errors import RunError, UsageError
from toolwire_workers.terminal import print_json, warn

_FLAG_ONLY = {"flag_only": True}


class Options(Struct, kw_only=True):
    file: Annotated[
        str,
        Meta(
            description="a request body or a saved transcript; - is standard input",
            extra={"positional": True, "metavar": "FILE"},
        ),
    ]
    target: Annotated[
        RequestTarget, Meta(description="the provider to write for", extra=_FLAG_ONLY)
    ]
    model: Annotated[str, Meta(min_length=1, description="the model that the request is for")]
    count: Annotated[
        bool, Meta(description="print the body that counts tokens", extra=_FLAG_ONLY)
    ] = False
    catalog: CatalogFile = None
    lossless: Annotated[bool, Meta(description="fail if anything must be changed or left out")] = (
        False
    )
    source: Annotated[
        Source | None,
        Meta(description="the provider that FILE was written for; detected", extra=_FLAG_ONLY),
    ] = None
    max_tokens: Annotated[
        Annotated[int, Meta(ge=1)] | None,
        Meta(description="the limit on the reply, in place of the request's own"),
    ] = None
    max_result_bytes: Annotated[
        int,
        Meta(
            ge=SMALLEST_RESULT_LIMIT,
            description="size of a tool result's text, beyond which a preview goes",
        ),
    ] = DEFAULT_RESULT_LIMIT
    gemini_ids: Annotated[
        bool, Meta(description="put call ids in Gemini parts; Vertex has refused them")
    ] = True
    vertex: Annotated[bool, Meta(description="count Gemini's tokens in Vertex's form")] = False


def run(options: Options) -> int:
    from toolwire.history import HistoryError, project, read_transcript
    from toolwire_codecs.providers import REQUEST_FORMATS
    from toolwire_workers.files.opening import read_document

    if options.count and REQUEST_FORMATS[options.target].count is None:
        raise UsageError(f"{options.target} has no endpoint that counts tokens; leave out --count")
    catalog = None if options.catalog is None else load_catalog(options.catalog)
    try:
        document = read_document(options.file)
    except UsageError as error:  # the conversation is this command's input, not one of its settings
        raise RunError(str(error)) from None
    try:
        projection = project(
            read_transcript(document, options.source),
            options.target,
            options.model,
            count=options.count,
            catalog=catalog,
            max_tokens=options.max_tokens,
            max_result_bytes=options.max_result_bytes,
            gemini_ids=options.gemini_ids,
            vertex=options.vertex,
        )
        body = projection.encode()
    except HistoryError as error:
        raise RunError(f"{options.file}: {error}") from None
    for diagnostic in projection.diagnostics:
        warn(with_message(diagnostic))
    if options.lossless and projection.diagnostics:
        raise RunError(f"{options.file}: the projection to {options.target} is not lossless")
    print_json(body)
    return 0
