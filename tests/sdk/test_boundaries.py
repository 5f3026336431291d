"""The shipped plugins use nothing that a stranger's could not. `.ci/run` also builds them all
against an installed tree."""

import re

import harness

PLUGINS = harness.ROOT / "plugins"
SOURCES = sorted(path for path in PLUGINS.rglob("*.?pp"))


def test_none_reaches_into_the_sdks_details():
    assert len(SOURCES) > 200
    assert [path for path in SOURCES if re.search(r"\bdetail::", path.read_text())] == []


def test_none_includes_another_plugins_header():
    strays = []
    for path in SOURCES:
        own = path.relative_to(PLUGINS).parts[1]
        for header in re.findall(r'^#include "([\w/]+\.hpp)"', path.read_text(), re.M):
            folder, slash, _ = header.partition("/")
            if slash and folder not in (own, "plumbing"):
                strays.append(f"{path}: {header}")
    assert strays == []
