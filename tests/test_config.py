import re
from dataclasses import replace

import pytest

from watchdogd import config
from watchdogd.config import schema
from watchdogd.config.template import template as commented_config
from watchdogd.core import values
from watchdogd.core.errors import ConfigError


@pytest.fixture
def load(tmp_path):
    def load(content="", *sets, **flags):
        file = tmp_path / "config.toml"
        file.write_bytes(content if isinstance(content, bytes) else content.encode())
        return config.load(config.Flags(config=str(file), sets=sets, **flags))

    return load


def mistakes(load, *arguments, **flags):
    with pytest.raises(ConfigError) as raised:
        load(*arguments, **flags)
    return raised.value.mistakes


@pytest.mark.parametrize(
    ("typed", "seconds"),
    [
        *[("90s", 90), ("1h30m", 5400), ("0.5h", 1800), ("10 min", 600), ("45", 45), (45, 45)],
        *[(1.5, 1.5), (" 1 Hour 30 Minutes ", 5400), ("250ms", 0.25), ("2d", 172_800)],
    ],
)
def test_durations_are_read_as_people_type_them(typed, seconds):
    assert values.duration(typed) == seconds


@pytest.mark.parametrize(
    "typed",
    ["", "soon", "-5s", "1h30", "1,5h", "5 months", "1e3", True, -1, float("nan"), 10**400, []],
)
def test_what_is_not_clearly_a_duration_is_refused(typed):
    with pytest.raises(ValueError, match="expected a duration"):
        values.duration(typed)


def test_flags_beat_variables_which_beat_the_file(load, monkeypatch):
    file = '[budgets]\nidle = "1m"\nlinger = "1m"\norphaned = "1m"'
    monkeypatch.setenv("WATCHDOGD_BUDGETS__IDLE", "2m")
    monkeypatch.setenv("WATCHDOGD_BUDGETS__LINGER", "2m")
    budgets = load(file, "budgets.idle=3m").general.budgets

    assert (budgets.idle, budgets.linger, budgets.orphaned) == (180, 120, 60)
    assert load(file, idle="4m").general.budgets.idle == 240


def test_a_file_may_have_a_bom_crlf_any_case_and_one_string_for_a_list(load, tmp_path):
    lines = ['stores = "here"', "[policy]", 'stuck = " Cancel"', "[resend]", 'tools = "read"']
    settings = load(b"\xef\xbb\xbf" + "\r\n".join(lines).encode())

    assert settings.stores == (str(tmp_path / "here"),)
    assert (settings.general.policy.stuck, settings.general.resend.tools) == ("cancel", ("read",))
    assert settings.general.policy.choice("orphaned") == "cancel"


@pytest.mark.parametrize(
    ("typed", "value"),
    [
        ('tools=["read", "edit"]', ("read", "edit")),
        ("tools=[read,edit]", ("read", "edit")),
        ("tools=read, edit", ("read", "edit")),
        ("tools=[]", ()),
        ("tools=ALL", "all"),
        ("prompt=Go on # now = please", "Go on # now = please"),
        ('prompt="Go\\non"', "Go\non"),
        ("prompt=42", "42"),
        ("attempts=5", 5),
        ("beside_owner=True", True),
        ("mcp_servers.docs={command='x'}", {"docs": {"command": "x"}}),
    ],
)
def test_set_takes_a_toml_value_or_else_plain_text(load, typed, value):
    key = re.split("[.=]", typed)[0]
    assert getattr(load("", f"resend.{typed}").general.resend, key) == value


def test_every_mistake_is_listed_with_its_key_and_the_nearest_name(load, monkeypatch):
    monkeypatch.setenv("WATCHDOGD_POLICY__ACT_AFTR", "1m")
    file = """
        idle = "5m"
        [budgets]
        slow_cal = "1h"
        linger = "a while"
        [policy]
        stuck = "cancle"
        [[workspace]]
        budgets.idle = 0
    """
    expected = [
        "idle: unknown key; did you mean budgets.idle?",
        "budgets.slow_cal: unknown key; did you mean budgets.slow_call?",
        "budgets.linger = 'a while': expected a duration",
        'did you mean "cancel"?',
        "[[workspace]] 1: needs a path",
        "[[workspace]] 1: budgets.idle = 0: expected a duration above zero",
        "WATCHDOGD_POLICY__ACT_AFTR: policy.act_aftr: unknown key; did you mean policy.act_after?",
        "--set poll: expected KEY=VALUE",
    ]
    found = mistakes(load, file, "poll")
    assert len(found) == len(expected)
    for mistake, part in zip(found, expected, strict=True):
        assert part in mistake


@pytest.mark.parametrize(
    ("content", "part"),
    [
        ("\n[budgets]\nidle = 10m\n", "line 3"),
        ("poll = “5s”", "straight quotes"),
        (b"\n\n# caf\xe9", "line 3 is not UTF-8"),
        ('poll = "5s"'.encode("utf-16"), "save the file as UTF-8"),
        ("a = " + "[" * 5000, "nested too deeply"),
        ("#" * 2_000_000, "over 1 MiB"),
    ],
    ids=range(6),
)
def test_a_file_that_cannot_be_parsed_says_where_and_why(load, content, part):
    [mistake] = mistakes(load, content)
    assert part in mistake


def test_a_bad_config_exits_2_and_a_named_file_must_exist(lab):
    bad = lab.watchdogd("--scan", "--config", "missing.toml", "--idle", "x")
    assert (bad.status, bad.out) == (2, "")
    assert "2 mistakes" in bad.err and "No such file" in bad.err and "--idle" in bad.err


def test_a_resend_policy_starts_without_a_key_and_tools_but_not_with_a_key_file_that_is_missing(
    load,
):
    policy = '[[workspace]]\npath = "/srv/*"\npolicy.failed = "resend"\n'
    [warning] = config.warnings_about(load(policy))
    assert "CURSOR_API_KEY" in warning and "resend.tools" in warning

    [mistake] = mistakes(load, policy + 'resend.api_key_file = "nowhere"')
    assert "/srv/*" in mistake and "No such file" in mistake


def test_the_key_comes_from_its_file_then_the_variable_then_systemd(load, tmp_path, monkeypatch):
    def key(*sets):
        settings = load("", "resend.tools=all", *sets, action="resend")
        assert "-key" not in repr(settings)
        return settings.api_keys[settings.general.resend.api_key_file]

    (tmp_path / "cursor-api-key").write_text("systemd-key\n")
    (tmp_path / "file").write_bytes(b"\xef\xbb\xbffile-key\r\n")
    monkeypatch.setenv("CREDENTIALS_DIRECTORY", str(tmp_path))
    assert key() == "systemd-key"
    monkeypatch.setenv("GROK_BUILD_API_KEY", "newer-variable-key")
    assert key() == "newer-variable-key"
    monkeypatch.setenv("CURSOR_API_KEY", "variable-key")
    assert key() == "variable-key"
    assert key(f"resend.api_key_file={tmp_path}/file") == "file-key"


def test_the_variables_that_kubernetes_sets_for_a_service_are_no_mistake(load, monkeypatch):
    monkeypatch.setenv("WATCHDOGD_PORT", "tcp://127.0.0.1:9477")
    monkeypatch.setenv("WATCHDOGD_SERVICE_HOST", "127.0.0.1")
    assert load().poll == 5


@pytest.mark.parametrize(
    ("typed", "address"),
    [("9477", ("127.0.0.1", 9477)), ("0.0.0.0:80", ("0.0.0.0", 80)), ("[::1]:80", ("::1", 80))],
)
def test_a_bare_port_binds_loopback(load, typed, address):
    assert load(listen=typed).listen == address


def test_only_an_acting_policy_is_warned_of_a_short_idle_budget(load):
    assert "7m" in config.warnings_about(load(idle="6m59s", action="cancel"))[0]
    assert config.warnings_about(load(idle="7m", action="cancel")) == []
    assert config.warnings_about(load(idle="1s")) == []


def test_the_commented_config_has_every_key_and_the_true_defaults(load):
    template = commented_config()
    for key in schema.keys(schema.TOP):
        assert f"\n#{key.rpartition('.')[2]} = " in template
    everything = re.sub(r"(?m)^#(?=\S)", "", template)
    assert load(everything).overrides[0].path == "/srv/ci/*"

    examples = (
        "listen",
        "calls",
        'max_duration = "4h',
        "max_calls",
        'orphaned = "cancel',
        "tools",
        "sandbox",
        "auto_review",
        "dirs",
        "setting_",
        "mcp_",
        "api_key",
        "safe_to_repeat",
        "early",
        "max_wait",
    )
    lines = everything.partition("[[workspace]]")[0].splitlines()
    defaults = load("\n".join(line for line in lines if not line.startswith(examples)))
    assert replace(defaults, stores_are_default=True) == load(template)


@pytest.mark.parametrize(
    ("in_file", "variable", "flags", "expected"),
    [
        ("", "", {}, "xdg/watchdogd"),
        ('state_dir = "file"', "", {}, "conf/file"),
        ('state_dir = "~/file"', "", {}, "home/file"),
        ('state_dir = "file"\npoll = "never"', "", {}, "conf/file"),
        ("state_dir = 1", "", {}, "xdg/watchdogd"),
        ("[policy", "variable", {}, "variable"),
        ('state_dir = "file"', '"variable"', {}, "variable"),
        ('state_dir = "file"', " ", {}, "conf/file"),
        ("", "variable", {"sets": ("state_dir=set", "nonsense")}, "set"),
        ("", "", {"sets": ("state_dir=set",), "state_dir": "flag"}, "flag"),
    ],
)
def test_attach_finds_the_state_folder_that_the_daemon_uses(
    tmp_path, monkeypatch, in_file, variable, flags, expected
):
    file = tmp_path / "conf/config.toml"
    file.parent.mkdir()
    file.write_text(in_file)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "xdg"))
    monkeypatch.setenv("WATCHDOGD_STATE_DIR", variable)
    given = config.Flags(config=str(file), **flags)

    assert config.state_dir(given) == str(tmp_path / expected)
    assert config.load_what_is_right(given).state_dir == str(tmp_path / expected)
