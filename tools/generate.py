"""Writes the files and the parts of the docs that are made from the code. With --check, only compares."""

import argparse
import io
import re
import sys
import tempfile
from pathlib import Path

from oslo_config import cfg
from oslo_config import generator as config_generator
from oslo_policy import generator as policy_generator

from conductor import conf
from conductor.model.lifecycle import TRANSITIONS, State

ROOT = Path(__file__).parents[1]

_TRANSPORT = """[DEFAULT]

# The broker, which conductor-api and conductor-service need and conductor-standalone does not.
# The options of oslo.messaging, oslo.log and oslo.policy apply too.
#transport_url = rabbit://conductor:PASSWORD@broker.example.com:5672/conductor
"""


def sample_configuration() -> str:
    settings, text = cfg.ConfigOpts(), io.StringIO()
    config_generator.register_cli_opts(settings)
    settings(["--namespace", "conductor", "--wrap-width", "100"], default_config_files=[])
    config_generator.generate(settings, text)
    return text.getvalue().replace("[DEFAULT]\n", _TRANSPORT, 1)


def sample_policy() -> str:
    with tempfile.NamedTemporaryFile("r") as file:
        policy_generator.generate_sample(
            ["--namespace", "conductor", "--output-file", file.name], cfg.ConfigOpts()
        )
        return file.read().rstrip() + "\n"


def option_tables() -> str:
    lines = []
    for group, options in sorted(conf.list_opts()):
        lines += [f"### [{group}]", "", "| Option | Default | Meaning |", "|---|---|---|"]
        for option in options:
            default = option.sample_default or option.default
            shown = "" if default in (None, []) else f"`{default}`"
            lines.append(f"| `{option.name}` | {shown} | {option.help} |")
        lines.append("")
    return "\n".join(lines).rstrip()


def state_diagram() -> str:
    lines = ["```mermaid", "stateDiagram-v2", "    [*] --> added: add", "    [*] --> unlocked: adopt"]
    for state, exits in TRANSITIONS.items():
        for target in dict.fromkeys(exits.values()):
            if target is not state:
                triggers = ", ".join(trigger for trigger, leads_to in exits.items() if leads_to is target)
                lines.append(f"    {state} --> {'[*]' if target is State.GONE else target}: {triggers}")
    return "\n".join([*lines, "```"])


def with_section(page: str, name: str, content: str) -> str:
    start, end = f"<!-- {name} -->", f"<!-- /{name} -->"
    old = (ROOT / page).read_text()
    new, found = re.subn(f"{start}.*{end}", lambda _: f"{start}\n{content}\n{end}", old, flags=re.DOTALL)
    if not found:
        sys.exit(f"{page} lacks the lines {start} and {end}")
    return new


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--check", action="store_true")
    check = parser.parse_args().check
    wanted = {
        "etc/kube-conductor.conf.sample": sample_configuration(),
        "etc/policy.yaml.sample": sample_policy(),
        "docs/configuration.md": with_section("docs/configuration.md", "options", option_tables()),
        "docs/lifecycle.md": with_section("docs/lifecycle.md", "diagram", state_diagram()),
    }
    stale = [
        name
        for name, text in wanted.items()
        if not (ROOT / name).exists() or (ROOT / name).read_text() != text
    ]
    if check and stale:
        sys.exit(f"out of date: {', '.join(stale)}; run tools/generate.py")
    for name in stale:
        (ROOT / name).write_text(wanted[name])
        print(f"wrote {name}")


if __name__ == "__main__":
    main()
