"""--help, the man pages and completion."""

import os
import re
import subprocess

import pytest
from commands import COMMANDS, flags, help_text

from harness.build import ROOT

pytestmark = pytest.mark.unsanitized

# zsh completes only at a terminal. This types a line into one, and prints what Tab offers.
ZSH = r"""
zmodload zsh/zpty
zpty shell zsh -f
zpty -w shell "PS1=; fpath=($1 \$fpath); autoload compinit; compinit -u -D; LISTMAX=999"
zpty -w shell "offer() { zle list-choices; zle -R; print FINI''SHED }; zle -N offer"
zpty -w shell "bindkey '^I' offer"
zpty -w -n shell "$2"$'\t'
zpty -r shell output '*FINISHED*'
print -r -- $output
"""

BASH = """
source "$1"; read -ra COMP_WORDS <<<"$2"
[[ $2 == *' ' ]] && COMP_WORDS+=('')
COMP_CWORD=$((${#COMP_WORDS[@]} - 1))
_vramtrace; echo "${COMPREPLY[@]}"
"""


@pytest.fixture(scope="module")
def share(build):
    return build / "share"


def complete(share, shell, line):
    program = line.split()[0]
    command = {
        "bash": ["bash", "-c", BASH, "-", share / "bash-completion/completions" / program],
        "zsh": ["zsh", "-fc", ZSH, "-", share / "zsh/site-functions"],
        "fish": [
            *("fish", "-Nc", "source $argv[1]; complete -C $argv[2]"),
            share / f"fish/vendor_completions.d/{program}.fish",
        ],
    }[shell]
    output = subprocess.check_output([*command, line], text=True, timeout=120)
    return set(re.sub(r"\x1b\[[0-9;?]*\w", " ", output).split())


def test_every_command_is_checked(build):
    listed = help_text(build, "vramtrace").split("Commands:\n")[1].split("\n\n")[0]
    verbs = {f"vramtrace {line.split()[0]}" for line in listed.splitlines()}
    assert verbs | {"vramtrace", "vramtrace-report"} == set(COMMANDS)


@pytest.mark.parametrize("program", ["vramtrace", "vramtrace-report"])
def test_version(build, program):
    version = re.search(r'^version = "(.*)"', (ROOT / "pyproject.toml").read_text(), re.MULTILINE)
    assert build.call(program, "--version").stdout.split() == [program, version[1]]


@pytest.mark.parametrize("words", [[], ["wat"], ["--wat"], ["report"]])
def test_no_such_command(build, words):
    result = build.call("vramtrace", *words, check=False)
    assert (result.returncode, result.stdout) == (2, "")
    assert "vramtrace" in result.stderr


@pytest.mark.parametrize("command", COMMANDS)
def test_help_fits_a_terminal_and_has_examples(build, command):
    text = help_text(build, command)
    assert text.startswith(f"Usage: {command} ")
    assert f"\n  {command} " in text.split("\nExamples:")[1]
    assert [line for line in text.splitlines() if len(line) > 80] == []


@pytest.mark.parametrize("command", COMMANDS)
def test_every_flag_in_the_help_is_parsed(build, command):
    for flag in flags(build, command):
        refusal = build.call(*command.split(), f"{flag}=", check=False).stderr
        assert re.search("takes no value|the value is empty|no trace was named", refusal), flag


@pytest.mark.parametrize("command", COMMANDS)
def test_the_man_page_has_every_word_of_the_help(build, share, command):
    page = subprocess.run(
        ["man", "--warnings", "-l", share / f"man/man1/{command.replace(' ', '-')}.1"],
        env={"PATH": os.environ["PATH"], "MANWIDTH": "200", "LC_ALL": "C"},
        capture_output=True,
        text=True,
        check=True,
    )
    assert page.stderr == ""
    body = re.sub(r"^Usage:|(?<=\n\n)[A-Z].*:$", "", help_text(build, command), flags=re.MULTILINE)
    assert set(body.split()) - set(page.stdout.split()) == set()


@pytest.mark.parametrize("shell", ["bash", "zsh", "fish"])
def test_completion(build, share, shell):
    for command in COMMANDS:
        assert flags(build, command) <= complete(share, shell, f"{command} --")
    assert {"run", "fit", "estimate", "doctor"} <= complete(share, shell, "vramtrace ")
    assert {"t4", "h100-80gb"} <= complete(share, shell, "vramtrace fit --simulate ")
    assert {"csv", "perfetto"} <= complete(share, shell, "vramtrace-report --export ")
    assert "--json" not in complete(share, shell, "vramtrace run --")


def test_the_reference_has_every_flag_and_variable(build):
    reference = (ROOT / "docs/reference.md").read_text()
    wanted = set().union(*(flags(build, command) for command in COMMANDS))
    for folder in ("preload", "report", "tools/launcher"):
        for path in (ROOT / folder).rglob("*.[ch]"):
            wanted.update(re.findall(r'"(VRAMTRACE_[A-Z_]+)"', path.read_text()))
    assert wanted - set(re.findall(r"[\w-]+", reference)) == set()
