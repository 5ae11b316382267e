"""No repeated option of any program drops a value."""

import argparse
import contextlib

import pytest
from oslo_log import log

from api import standalone
from conductor import conf
from conductor.cli.command import BadUsage
from conductor.cli.ctl.main import Conductorctl
from conductor.cli.manage.main import ConductorManage
from tests.unit.cli.replies import receipt

PARSERS = [
    (program, name) for program in (Conductorctl, ConductorManage) for name in (None, *program.commands)
]


@pytest.mark.parametrize(("program", "name"), PARSERS)
def test_every_option_keeps_both_of_two_values_or_refuses_them(program, name):
    app = program()
    parser = app.load(name).get_parser(name) if name else app.parser
    for action in parser._actions:
        if not action.option_strings:
            continue
        if action.nargs == 0:
            # Two flags with one destination would overwrite each other.
            assert [each.dest for each in parser._actions].count(action.dest) == 1
            continue
        namespace = argparse.Namespace(**{action.dest: action.default})
        with contextlib.suppress(argparse.ArgumentError, BadUsage):
            for value in ("first", "second"):
                action(parser, namespace, [value] if action.nargs else value, action.option_strings[0])
            kept = str(getattr(namespace, action.dest))
            assert kept in ("first,second", "['first', 'second']", str(list("firstsecond"))), action


def test_two_selectors_both_apply(api, ctl):
    api.replies = [receipt({})]
    assert ctl("label", "assign", "-l", "pool=web", "a=b", "--selector=rack in (r1,r2)", "--yes").code == 0
    assert api.requests[0].body["selector"] == "pool=web,rack in (r1,r2)"


@pytest.mark.parametrize(
    "line, cause",
    [
        ("host lock w1 --reason a --reason b", "--reason: it is given twice"),
        ("budget set b --per rack --per zone --max-unavailable 1", "--per: it is given twice"),
        ("--token-file a host list --token-file b", "--token-file: it is given twice"),
        ("label assign -l a=b -l= c=d", "selector's part ''"),
        ("label assign w1 a=1 a=2", "'a' is given twice"),
        ("host update w1 --detail a=1 --drop-detail a", "a is both set and dropped"),
    ],
)
def test_two_values_that_cannot_both_apply_are_refused(api, ctl, line, cause):
    result = ctl(*line.split())
    assert result.code and cause in result.err and not api.requests


def test_the_same_value_twice_is_taken(api, ctl):
    api.replies = [receipt({})]
    assert ctl("pause", "--reason", "a", "--reason", "a", "--yes").code == 0
    assert api.requests[0].body["reason"] == "a"


def service_options():
    settings = conf.defaults()
    settings.register_cli_opts(standalone._FLAGS)
    log.register_options(settings)
    settings([], default_config_files=[], default_config_dirs=[])
    valued = (each for each in settings._oparser._actions if each.nargs != 0)
    flags = {flag for each in valued for flag in each.option_strings}
    return sorted(flags - {"--config-file", "--config-dir", "--shell_completion"})


@pytest.mark.parametrize("flag", service_options())
def test_a_service_refuses_two_values_for_an_option(flag, capsys, home):
    with pytest.raises(SystemExit):
        conf.read("conductor-standalone", [flag, "a", f"{flag}=b"], standalone._FLAGS)
    assert f"{flag}: it is given twice" in capsys.readouterr().err
