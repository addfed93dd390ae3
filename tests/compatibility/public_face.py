"""Print the public face of the toolwire that this Python imports, as {subject: [fact, ...]}.

To add a release, run this file from the repository with the Python that has it installed:

    RELEASE/bin/python tests/compatibility/public_face.py > tests/compatibility/releases/NAME.json

It uses only what is public, so that one file can describe every release.
"""

import dis
import inspect
import io
import json
import os
import re
import runpy
import signal
import socket
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import chdir, redirect_stderr, redirect_stdout, suppress
from http.client import HTTPConnection
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory
from types import SimpleNamespace
from typing import get_args
from unittest import mock

import msgspec
from prometheus_client import CollectorRegistry

ROOT = Path(__file__).resolve().parents[2]
MODULES = (
    "toolwire",
    "toolwire.history",
    "toolwire_workers.gateway",
    "toolwire_workers.gateway.litellm",
    "toolwire_workers.executor",
)
# A `Publisher` hands these out, and their constructors take private types.
MADE_BY_TOOLWIRE = ("OpenStream", "Relay")
PROTOCOLS = {
    f"__{name}__"
    for name in ("enter", "exit", "aenter", "aexit", "iter", "next", "aiter", "anext", "call")
}
ROUTES = ("/healthz", "/readyz", "/metrics")


def toolwire(*arguments, env=None):
    """The command line's exit status, output and errors."""
    out, err = io.TextIOWrapper(io.BytesIO(), "utf-8"), io.StringIO()
    status = 0
    with (
        mock.patch.dict(os.environ, {"COLUMNS": "1000", **(env or {})}, clear=True),
        mock.patch.object(sys, "argv", ["toolwire", *map(str, arguments)]),
        mock.patch.object(sys, "stdin", io.TextIOWrapper(io.BytesIO())),
        redirect_stdout(out),
        redirect_stderr(err),
    ):
        try:
            runpy.run_module("toolwire_workers", run_name="__main__")
        except SystemExit as stop:
            status = stop.code
    out.flush()
    return SimpleNamespace(status=status, out=out.buffer.getvalue().decode(), err=err.getvalue())


# Python names


def python_names():
    # LiteLLM is optional, takes seconds to import, and gives the hook only its base class.
    sys.modules["litellm.integrations.custom_logger"] = SimpleNamespace(CustomLogger=object)
    for module in map(import_module, MODULES):
        own = [n for n, v in vars(module).items() if getattr(v, "__module__", 0) == module.__name__]
        for name in getattr(module, "__all__", own):
            if not name.startswith("_"):
                yield from describe(f"python {module.__name__}.{name}", getattr(module, name))


def describe(subject, value):
    if inspect.isclass(value):
        yield from describe_class(subject, value)
    elif inspect.isroutine(value):
        yield subject, signature_facts(value)
    else:
        yield subject, [f"may be {getattr(part, '__name__', part)}" for part in get_args(value)]


def describe_class(subject, cls):
    own = [base for base in cls.__mro__ if base.__module__.startswith(("toolwire", cls.__module__))]
    facts = []
    if cls.__name__ not in MADE_BY_TOOLWIRE:
        with suppress(ValueError):  # a built-in constructor has no signature
            facts += signature_facts(cls)
    if issubclass(cls, BaseException):
        bases = [base for base in cls.__mro__[1:-2] if not base.__name__.startswith("_")]
        facts += [f"derives from {base.__name__}" for base in bases]
    if issubclass(cls, msgspec.Struct):
        names = zip(cls.__struct_fields__, cls.__struct_encode_fields__, strict=True)
        facts += [f"has the field {name}, encoded as {encoded}" for name, encoded in names]
    members = {name for base in own for name in vars(base)}
    if inspect.isfunction(cls.__init__):
        steps = dis.get_instructions(cls.__init__)
        members |= {step.argval for step in steps if step.opname == "STORE_ATTR"}
    for name in members - set(getattr(cls, "__struct_fields__", ())):
        if name in PROTOCOLS or not name.startswith("_"):
            facts.append(f"has {name}")
            if name not in PROTOCOLS and inspect.isroutine(getattr(cls, name, None)):
                yield f"{subject}.{name}", signature_facts(getattr(cls, name))
    yield subject, facts


def signature_facts(function):
    facts = ["is awaited" if inspect.iscoroutinefunction(function) else "is called"]
    parameters = [p for p in inspect.signature(function).parameters.values() if p.name != "self"]
    for position, each in enumerate(parameters):
        if each.kind in (each.VAR_POSITIONAL, each.VAR_KEYWORD):
            facts.append(f"takes {each.kind.description} arguments")
            continue
        if each.kind is not each.KEYWORD_ONLY:
            facts.append(f"takes {each.name} at {position}")
        if each.kind is not each.POSITIONAL_ONLY:
            facts.append(f"takes {each.name} by name")
        if each.default is each.empty:
            facts.append(f"requires {each.name}")
        else:
            facts.append(f"defaults {each.name} to {show_default(function, each)}")
    return facts


def show_default(owner, parameter):
    value = parameter.default
    if repr(value) == "<factory>":
        fields = {field.name: field for field in msgspec.structs.fields(owner)}
        value = fields[parameter.name].default_factory()
    if isinstance(value, msgspec.Raw):
        return repr(bytes(value))
    # A struct's own defaults are facts of its class, which may gain fields.
    with suppress(TypeError):
        if isinstance(value, msgspec.Struct) and value == type(value)():
            return f"{type(value).__name__}()"
    return re.sub(r"<(?:[\w.]+\.)?(\w+) .*at 0x\w+>", r"<\1>", repr(value))


# The command line


def commands():
    listed = toolwire("--help").out.partition("commands:\n")[2].partition("\n\n")[0]
    known = {}
    for command in re.findall(r"^  (\w+)", listed, re.MULTILINE):
        text = toolwire(command, "--help").out
        usage = text.partition("\n\n")[0].partition("[OPTION")[0]
        facts = [f"requires {flag}" for flag in re.findall(r"--[\w-]+", usage)]
        operands = re.sub(r"--[\w-]+ \S+", "", usage).split()[3:]
        facts += [f"takes {name} at {position}" for position, name in enumerate(operands)]
        keys = {name.lower() for name in re.findall(r"TOOLWIRE_(\w+)", text)} | {"targets"}
        for names, words in re.findall(r"^  (-.*?)(?:  |\n)(.*(?:\n {4}.*)*)", text, re.MULTILINE):
            flags = re.findall(r"(?<![\w-])--?[\w-]+", names)
            facts += [f"takes {flag}" for flag in flags]
            keys.add(flags[0].lstrip("-").replace("-", "_"))
            yield f"flag {command} {flags[0]}", flag_facts(names, " ".join(words.split()))
        for key in keys:
            if key not in known:
                known[key] = known_as(key)
            facts += read_by(command, key, known[key])
        yield f"command {command}", facts
    yield "command --version", [f"exits {toolwire('--version').status}"]
    yield from ((f"setting {key}", facts) for key, facts in known.items() if facts)


def flag_facts(names, words):
    facts = ["is a switch" if names.split()[-1].startswith("-") else "takes a value"]
    notes = re.search(r"\(([^()]*)\)$", words)
    for note in notes[1].split("; ") if notes else ():
        if note.startswith(("one of ", "any of ")):
            facts += [f"takes {choice}" for choice in note[7:].replace("- ", "-").split(", ")]
        elif note.startswith(("default: ", "repeatable")):
            facts.append(note.replace("- ", "-"))
    return facts


def known_as(key):
    """Every command refuses an unknown setting, and passes over those of the other commands."""
    Path("settings.toml").write_text(f"{key} = 1")
    ways = {
        "is a config key": toolwire("schema", "record", "--config", "settings.toml"),
        "is a variable": toolwire("schema", "record", env={f"TOOLWIRE_{key.upper()}": "1"}),
    }
    return [fact for fact, outcome in ways.items() if outcome.status == 0]


def read_by(command, key, known):
    """A command shows that it reads a setting by naming where a bad value came from."""
    Path("settings.toml").write_text(f"{key} = [[]]")
    variable = f"TOOLWIRE_{key.upper()}"
    if "is a config key" in known:
        outcome = toolwire(command, env={"TOOLWIRE_CONFIG": "settings.toml"})
        if "settings.toml" in outcome.err:
            yield f"reads the config key {key}"
    if "is a variable" in known and variable in toolwire(command, env={variable: "?"}).err:
        yield f"checks {variable}"


# Records and envelopes


def formats():
    for name, presence in (("envelope", "always has"), ("record", "requires")):
        root = json.loads(toolwire("schema", name).out)
        yield from fields(f"format {name}", root, root, presence)


def fields(subject, schema, root, presence):
    """Subjects are named by the way to a field, as the names under `$defs` are private."""
    if "$ref" in schema:
        schema = root["$defs"][schema["$ref"].rpartition("/")[2]]
    properties = schema.get("properties", {})
    if len(kinds := properties.get("kind", {}).get("enum", ())) == 1:
        subject += f" {kinds[0]}"
    facts = [f"{presence} {name}" for name in schema.get("required", ())]
    facts += [f"may be {json.dumps(value)}" for value in schema.get("enum", ())]
    facts += [f"has the {key} {schema[key]}" for key in ("type", "const") if key in schema]
    yield subject, facts
    parts = [(f"{subject}/{name}", inner) for name, inner in properties.items()]
    parts += [(subject, inner) for key in ("anyOf", "oneOf") for inner in schema.get(key, ())]
    parts += [(f"{subject}/*", schema.get(key)) for key in ("items", "additionalProperties")]
    for inner_subject, inner in parts:
        if isinstance(inner, dict):
            yield from fields(inner_subject, inner, root, presence)


# Envelope ids


def envelope_ids():
    for path in ROOT.glob("tests/quirks/*/*.json"):
        case = json.loads(path.read_bytes())
        events = enumerate(case["events"])
        lines = [json.dumps({"stream": "s", "seq": seq, "data": event}) for seq, event in events]
        yield f"ids {path.relative_to(ROOT)}", log_ids(lines, case.get("tools"))
    for path in (*ROOT.glob("examples/*.jsonl"), *ROOT.glob("tests/samples/record*.jsonl")):
        yield f"ids {path.relative_to(ROOT)}", log_ids(path.read_text("utf-8").split("\n")[:-1])


def log_ids(lines, tools=None):
    """The ids of the `ok` calls in a log, and in each of its streams saved as a bare file."""
    Path("tools.json").write_text(json.dumps(tools))
    logs, streams = [("wrapped", "\n".join(lines))], {}
    for record in map(json.loads, lines):
        if "data" in record:
            event = json.dumps(record["data"]).replace('"[DONE]"', "[DONE]")
            streams.setdefault(record["stream"], []).append(event)
    for events in streams.values():
        logs += [("bare", "\n".join(events)), ("sse", "\n".join(f"data: {e}\n" for e in events))]
    for form, text in logs:
        Path("log").write_text(text + "\n", "utf-8")
        outcome = toolwire("replay", "log", *(["--tools", "tools.json"] if tools else []))
        for envelope in map(json.loads, outcome.out.split("\n")[:-1]):
            if envelope.get("status") == "ok":
                yield f"gives {envelope['id']} when {form}"


# The worker's HTTP server


def worker():
    """Runs a worker against a broker that never answers, and watches the metrics it declares."""
    with socket.create_server(("127.0.0.1", 0)) as unused:
        port = unused.getsockname()[1]
    spy = mock.patch.object(
        CollectorRegistry, "register", autospec=True, side_effect=CollectorRegistry.register
    )
    with socket.create_server(("127.0.0.1", 0)) as broker, spy as register:
        previous = signal.signal(signal.SIGTERM, lambda *_: None)
        with ThreadPoolExecutor() as pool:
            asking = pool.submit(ask_routes, port)
            toolwire(
                *("worker", "--bootstrap-servers", f"127.0.0.1:{broker.getsockname()[1]}"),
                *("--input-topic", "i", "--output-topic", "o", "--dead-letter-topic", "d"),
                *("--group", "g", "--http-port", port, "--drain-seconds", 0.1),
            )
        signal.signal(signal.SIGTERM, previous)
    answers = asking.result()
    for route, (status, kind, _) in answers.items():
        yield f"route {route}", [f"gives {status} before the broker answers", f"gives {kind}"]
    # A metric with no series yet shows its labels nowhere but in the client library.
    metrics = [call.args[1] for call in register.call_args_list]
    labels = {m._name: sorted(m._labelnames) for m in metrics if hasattr(m, "_labelnames")}
    text = answers["/metrics"][2]
    for name, kind in re.findall(r"^# TYPE (toolwire_\w+) (\w+)", text, re.MULTILINE):
        if not name.endswith("_created"):
            facts = [f"is a {kind}", f"has the labels {labels[name.removesuffix('_total')]}"]
            series = re.findall(rf"^{name}(?:_bucket)?\{{(.*)\}}", text, re.MULTILINE)
            yield f"metric {name}", facts + [f"has the series {each}" for each in series]


def ask_routes(port):
    deadline = time.monotonic() + 60
    try:
        while True:
            try:
                return {route: get(port, route) for route in ROUTES}
            except ConnectionError:
                if time.monotonic() > deadline:
                    raise
                time.sleep(0.05)
    finally:
        os.kill(os.getpid(), signal.SIGTERM)


def get(port, route):
    connection = HTTPConnection("127.0.0.1", port, timeout=30)
    connection.request("GET", route)
    with connection.getresponse() as reply:
        return reply.status, reply.headers.get_content_type(), reply.read().decode()


def observe(*parts):
    face = {}
    for part in parts:
        for subject, facts in part:
            face.setdefault(subject, set()).update(facts)
    return {subject: sorted(facts) for subject, facts in sorted(face.items())}


def breaks(release, current):
    """What the release promised and `current` does not. Only a new requirement is no addition."""
    for subject, facts in release.items():
        if subject not in current:
            yield f"{subject}: is gone"
            continue
        for fact in sorted(set(facts) ^ set(current[subject])):
            if fact in facts and not fact.startswith("requires "):
                yield f"{subject}: no longer {fact}"
            elif fact not in facts and fact.startswith("requires "):
                yield f"{subject}: now {fact}"


if __name__ == "__main__":
    with TemporaryDirectory() as folder, chdir(folder):
        face = observe(python_names(), commands(), formats(), envelope_ids(), worker())
    lines = (f"{json.dumps(subject)}: {json.dumps(facts)}" for subject, facts in face.items())
    print("{\n" + ",\n".join(lines) + "\n}")
