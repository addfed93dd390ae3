"""Plain functions as tools."""

import asyncio
import inspect
import json
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, TypeAlias, get_type_hints

import msgspec

from toolwire.envelopes import CallEnvelope
from toolwire.library.decoding import lossless_number
from toolwire_codecs.json.values import encode
from toolwire_workers.executor.background import in_thread
from toolwire_workers.executor.tools import Answer, NotSentError

Functions: TypeAlias = Iterable[Callable[..., Any]] | Mapping[str, Callable[..., Any]]


def function_definitions(functions: Functions) -> list[dict[str, Any]]:
    """The tool definitions that the functions' names, docstrings and signatures make.

    They are in MCP's shape, which `--tools` and every `tools=` take. Raises `TypeError`.
    """
    return [dict(host.definitions[0]) for host in function_hosts(functions, 1) if host.definitions]


def function_hosts(functions: Functions, max_threads: int) -> list["FunctionHost"]:
    if isinstance(functions, Mapping):
        return [FunctionHost(name, each, max_threads) for name, each in functions.items()]
    return [FunctionHost(each.__name__, each, max_threads) for each in functions]


class FunctionHost:
    """A parameter of the type `CallEnvelope` is given the envelope, and is not in the schema."""

    def __init__(self, name: str, function: Callable[..., Any], max_threads: int) -> None:
        self.label = f"function {getattr(function, '__qualname__', name)}"
        self.ready = asyncio.Event()
        self.ready.set()
        self._function, self._free_threads = function, max_threads
        self._envelope_names: list[str] = []
        arguments = self._arguments_type(name)
        self._tasks: set[asyncio.Task[Answer]] = set()
        # A validated call has the right types already, but JSON Schema takes `12.0` for an integer.
        self._decoders = {
            validated: msgspec.json.Decoder(
                arguments, strict=not validated, dec_hook=_as_model, float_hook=lossless_number
            )
            for validated in (False, True)
        }
        definition = {"name": name, "inputSchema": self._schema(arguments)}
        if description := inspect.getdoc(function):
            definition["description"] = description
        self.definitions: Sequence[Mapping[str, Any]] | None = [definition]

    async def call(self, tool: str, call: CallEnvelope) -> Answer:
        try:
            decoded = self._decoders[call.validated].decode(encode(call.call.arguments))
        except Exception as error:  # a model's own validator may raise anything
            return Answer("error", f"The tool did not run: its arguments do not fit. {error}")
        arguments = msgspec.structs.asdict(decoded) | dict.fromkeys(self._envelope_names, call)
        if not self.ready.is_set():
            raise NotSentError
        if not inspect.iscoroutinefunction(self._function):
            return await self._run(arguments)
        # In a task of its own, it is cancelled once and can clean up. Whatever it raises then says
        # nothing of whether it did its work.
        self._tasks.add(task := asyncio.create_task(self._run(arguments)))
        task.add_done_callback(self._tasks.discard)
        try:
            return await asyncio.shield(task)
        finally:
            task.cancel()

    async def _run(self, arguments: dict[str, Any]) -> Answer:
        try:
            if inspect.iscoroutinefunction(self._function):
                return Answer("ok", await self._function(**arguments))
            answer = await self._call_in_thread(arguments)
            if inspect.isawaitable(answer.output):
                return Answer("ok", await answer.output)
            return answer
        except asyncio.CancelledError as error:
            if (task := asyncio.current_task()) and task.cancelling():
                raise
            return Answer("error", error)  # of something that the function awaited
        except (Exception, SystemExit) as error:
            return Answer("error", error)

    async def _call_in_thread(self, arguments: dict[str, Any]) -> Answer:
        """A thread cannot be stopped. Those that outlive their call count until they end."""
        loop = asyncio.get_running_loop()

        def run() -> Answer:
            try:
                return Answer("ok", self._function(**arguments))
            except BaseException as error:
                return Answer("error", error)
            finally:
                if not loop.is_closed():
                    loop.call_soon_threadsafe(self._count_threads, 1)

        self._count_threads(-1)
        return await in_thread(run)

    def _count_threads(self, freed: int) -> None:
        self._free_threads += freed
        (self.ready.set if self._free_threads else self.ready.clear)()

    def _arguments_type(self, name: str) -> type[msgspec.Struct]:
        function = self._function
        hints = get_type_hints(getattr(function, "func", function), include_extras=True)
        fields: list[Any] = []
        for each in inspect.signature(function).parameters.values():
            kind = hints.get(each.name, Any)
            if each.kind not in (each.POSITIONAL_OR_KEYWORD, each.KEYWORD_ONLY):
                raise TypeError(f"{self.label}: a tool's parameters have names, unlike {each}")
            if kind is CallEnvelope:
                self._envelope_names.append(each.name)
            elif each.name in getattr(function, "keywords", ()):
                continue  # what `partial` has bound is not the model's to choose
            elif each.default is each.empty:
                fields.append((each.name, kind))
            else:
                default = msgspec.field(default_factory=lambda value=each.default: value)  # type: ignore[misc]
                fields.append((each.name, kind, default))
        return msgspec.defstruct("_Arguments", fields, kw_only=True, forbid_unknown_fields=True)

    def _schema(self, arguments: type[msgspec.Struct]) -> dict[str, Any]:
        models: dict[str, Any] = {}

        def model_schema(model: Any) -> dict[str, Any]:
            if not hasattr(model, "model_json_schema"):
                raise TypeError(f"{self.label}: {model!r} has no JSON Schema")
            schema: dict[str, Any] = model.model_json_schema()
            models.update(schema.pop("$defs", {}))
            return schema

        text = encode(msgspec.json.schema(arguments, schema_hook=model_schema))
        shared = json.loads(text, object_hook=_decimal_as_number)["$defs"]
        schema: dict[str, Any] = shared.pop("_Arguments")
        del schema["title"]
        return schema | ({"$defs": shared | models} if shared or models else {})


def _as_model(model: Any, value: Any) -> Any:
    return model.model_validate(value)  # from JSON, pydantic would round a long decimal


def _decimal_as_number(schema: dict[str, Any]) -> dict[str, Any]:
    """msgspec asks for a string to spare the digits, which toolwire keeps in a number too."""
    if schema.get("format") == "decimal" and schema.get("type") == "string":
        del schema["format"]
        schema["type"] = "number"
    return schema
