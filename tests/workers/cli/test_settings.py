import gzip
from types import SimpleNamespace
from typing import Annotated

import pytest
from msgspec import Meta, Struct

from tests.support import ROOT
from tests.support.command_line import toolwire
from toolwire_workers.cli.commands import COMMANDS, load_command
from toolwire_workers.cli.options import options_of, resolve_options
from toolwire_workers.errors import UsageError

SAMPLE = ROOT / "tests" / "samples" / "settings-v1.toml"


def settings(*arguments, **environ):
    return resolve_options("replay", list(map(str, arguments)), environ).engine.settings


def refusal(*arguments, **environ):
    outcome = toolwire("replay", *arguments, env=environ)
    assert (outcome.status, outcome.out, outcome.err.count("\n")) == (2, "", 1)
    return outcome.err


@pytest.fixture
def config(tmp_path):
    def write(content):
        path = tmp_path / "toolwire.toml"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return str(path)

    return write


def test_flags_win_over_variables_and_variables_over_the_file(config):
    path = config("max_depth = 1\nmax_diagnostics = 1\nidle_seconds = 1\nstrict = true")
    environ = {"TOOLWIRE_MAX_DEPTH": "2", "TOOLWIRE_MAX_DIAGNOSTICS": "2", "TOOLWIRE_CONFIG": path}
    got = settings("--max-depth", 3, "--no-strict", **environ)
    assert (got.max_depth, got.max_diagnostics, got.idle_seconds, got.strict) == (3, 2, 1, False)


def test_the_stored_sample_of_format_1_is_read():
    engine = resolve_options("replay", ["--config", str(SAMPLE)], {}).engine
    assert engine.pick == ("stream=/id", "data=/response")
    got = engine.settings
    assert (got.targets, got.strict, got.coerce) == (("anthropic", "mcp"), True, False)
    assert (got.max_depth, got.settle_seconds) == (64, 2.0)


@pytest.mark.parametrize("text", ["mcp,gemini", " mcp , gemini,", '["mcp", "gemini"]'])
def test_a_list_is_given_in_any_of_the_usual_ways(text):
    assert settings(TOOLWIRE_TARGETS=text).targets == ("mcp", "gemini")
    assert settings("--target", "mcp", "--target=gemini").targets == ("mcp", "gemini")


def test_a_setting_may_be_spelled_as_its_flag_is(config):
    assert settings(TOOLWIRE_TARGET="mcp").targets == ("mcp",)
    assert settings("--config", config('target = "mcp"')).targets == ("mcp",)


@pytest.mark.parametrize(("text", "value"), [("1", True), ("Yes", True), ("FALSE", False)])
def test_switches_in_variables(text, value):
    got = settings(TOOLWIRE_STRICT=text, TOOLWIRE_COERCE=text)
    assert (got.strict, got.coerce) == (value, value)


def test_files_and_flags_may_alternate_and_a_file_may_look_like_a_flag():
    options = resolve_options("replay", ["a", "--strict", "-", "b", "--", "--null"], {})
    assert options.files == ("a", "-", "b", "--null")


@pytest.mark.parametrize(
    "environ",
    [
        {"TOOLWIRE_TEST_KAFKA": "local"},
        {"TOOLWIRE_BOOTSTRAP_SERVERS": "localhost:9092"},
        {"TOOLWIRE_MAX_DEPTH": ""},
        {"TOOLWIRE_SERVICE_HOST": "10.0.0.1", "TOOLWIRE_PORT": "tcp://10.0.0.1:80"},
        {"TOOLWIRE_WORKER_PORT_9090_TCP_ADDR": "10.0.0.1", "TOOLWIRE_SERVICE_PORT_HTTP": "80"},
    ],
)
def test_variables_that_are_not_for_this_command_are_passed_over(environ):
    assert settings(**environ) == settings()


def test_an_unknown_name_is_refused_with_the_nearest(config):
    assert "--max-dept; did you mean --max-depth?" in refusal("--max-dept", 3)
    assert "--targets; did you mean --target?" in refusal("--targets=mcp")
    assert "TOOLWIRE_STRIKT; did you mean TOOLWIRE_STRICT?" in refusal(TOOLWIRE_STRIKT="1")
    assert "max-depth; did you mean max_depth?" in refusal("--config", config("max-depth = 3"))
    assert "unknown table [worker]" in refusal("--config", config("[worker]\ngroup = 'g'"))
    assert refusal(TOOLWIRE_ZZZ="1") == "toolwire: unknown variable TOOLWIRE_ZZZ\n"


@pytest.mark.parametrize(
    ("name", "text", "expected"),
    [
        ("max_depth", "0", "a whole number, at least 1 and at most 256"),
        ("max_depth", "1.5", "a whole number"),
        ("max_depth", "true", "a whole number"),
        ("idle_seconds", "nan", "a finite number, above 0"),
        ("idle_seconds", "inf", "a finite number"),
        ("idle_seconds", "1e999", "a finite number"),
    ],
)
def test_a_bad_value_is_named_wherever_it_came_from(config, name, text, expected):
    flag, variable = f"--{name.replace('_', '-')}", f"TOOLWIRE_{name.upper()}"
    for origin, message in (
        (flag, refusal(flag, text)),
        (variable, refusal(**{variable: text})),
        (f"toolwire.toml: {name}", refusal("--config", config(f"{name} = {text}"))),
    ):
        assert f"{origin}: bad value" in message
        assert f"expected {expected}" in message


def test_a_bad_choice_lists_the_good_ones():
    assert "'claude'; expected any of anthropic," in refusal("--target", "claude")
    assert "expected true or false" in refusal(TOOLWIRE_STRICT="maybe")


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-le", "utf-16-be"])
@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_the_config_file_is_read_as_it_was_saved(config, encoding, pack):
    path = config(pack("# é\r\ndiscovery_tool = 'é'\rstrict = true".encode(encoding)))
    assert settings("--config", path).discovery_tool == "é"


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("version = 2", "version is 2; this toolwire reads 1"),
        ("version = true", "version is True"),
        ("strict = \n", "not valid TOML: Invalid value (at line 1"),
        (b"\n# \xe9", "toolwire.toml:2: the text is not UTF-8"),
    ],
)
def test_a_bad_config_file_says_why(config, content, cause):
    assert cause in refusal("--config", config(content))


def test_a_missing_config_file_is_named():
    assert "none.toml: cannot be read" in refusal("--config", "none.toml")


class Login(Struct, kw_only=True):
    user: Annotated[str, Meta(description="who, 100% sure")]
    pin: Annotated[int, Meta(description="the secret", extra={"secret": True})] = 0
    since: Annotated[str, Meta(description="when", extra={"flag_only": True})] = ""

    def __post_init__(self):
        if self.user == "root":
            raise ValueError("user must not be root")


@pytest.mark.parametrize(
    ("arguments", "environ", "message"),
    [
        ([], {}, "login needs --user "),
        (["--user=root"], {}, "user must not be root"),
        (["--user=u", "--pin=s3cret"], {}, "--pin would show in process lists; set TOOLWIRE_PIN"),
        (["--user=u", "--pim", "s3cret"], {}, "unknown flag --pim"),
        (["--user=u"], {"TOOLWIRE_PIN": "s3cret"}, "TOOLWIRE_PIN: bad value; expected"),
        (["--user=u"], {"TOOLWIRE_SINCE": "now"}, "unknown variable TOOLWIRE_SINCE"),
    ],
)
def test_required_secret_and_flag_only_options(monkeypatch, arguments, environ, message):
    monkeypatch.setattr(
        "toolwire_workers.cli.options.load_command", lambda _: SimpleNamespace(Options=Login)
    )
    with pytest.raises(UsageError, match=message) as caught:
        resolve_options("login", arguments, environ)
    assert "s3cret" not in str(caught.value)


@pytest.mark.parametrize("command", COMMANDS)
def test_every_option_is_described_and_named_once(command):
    options = list(options_of(load_command(command).Options))
    assert [option.name for option in options if not option.description] == []
    assert len({option.name for option in options} | {"config", "version"}) == len(options) + 2
