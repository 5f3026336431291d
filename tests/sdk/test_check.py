"""`tenon check` passes the shipped plugins, and finds each way of breaking its rules."""

import json

import harness
import pytest
from building import INCLUDE, command

SHIPPED = sorted((harness.BUILD / "lib" / "tenon").glob("*.so"))
DOT_RULE = "emitter tile.dot@avx2: same results"


@pytest.mark.parametrize("library", SHIPPED, ids=lambda path: path.stem)
def test_a_shipped_plugin_passes(library):
    rules = json.loads(harness.tenon("check", library, "--json").stdout)["rules"]
    assert [rule["result"] for rule in rules[:2]] == ["passed", "passed"]
    if library.stem in ("loops", "allocators", "lower_peak"):
        # The samples are too small for these, or for another instruction set.
        passes = ("compact-buffers", "tile-products", "offer-maps", "read-hints")
        idle = {f"pass {name}: same results" for name in passes}
        assert {rule["result"] for rule in rules if rule["rule"] not in idle} == {"passed"}
    if library.stem == "x86":  # so the built-in layers are read, and reach an emitter
        assert {rule["rule"]: rule["result"] for rule in rules}[DOT_RULE] == "passed"


@pytest.fixture(scope="module")
def verdicts():
    library = harness.BUILD / "tests" / "sdk" / "broken.so"
    done = harness.tenon("check", library, "--json", "--time-limit", 8, status=1)
    assert "the plugin 'broken' breaks the rules" in done.stderr
    return {rule["rule"]: rule for rule in json.loads(done.stdout)["rules"]}


@pytest.fixture(scope="module")
def findings(verdicts):
    return {name: rule["text"] for name, rule in verdicts.items() if rule["result"] == "failed"}


def test_a_pass_that_changes_nothing_is_not_called_checked(verdicts):
    rule = verdicts["pass idles: same results"]
    assert rule["result"] == "not checked" and "it changed 0 of" in rule["text"]


def test_an_emitter_that_keeps_the_meaning_passes(verdicts):
    assert verdicts["emitter broken.doubled@c: same results"]["result"] == "passed"


@pytest.mark.parametrize(
    ("rule", "cause"),
    [
        ("pass crashes: valid IR", "it crashed: Segmentation fault"),
        ("pass hangs: valid IR", "it hung"),
        ("pass exits: valid IR", "it ended the process"),
        ("pass throws: valid IR", "an exception crossed the ABI: unguarded"),
        ("pass unbinds: valid IR", "returned invalid IR"),
        ("pass miscomputes: same results", "changed a result"),
        ("pass interchanges: same results", "dependences.py"),
        ("pass restarts: same results", "bounds.py"),
        ("emitter broken.tripled@c: same results", "a made-up program"),
        ("device failing: works", "the cable is loose"),
        ("pass drops: unknown kinds", "dropped T.conformance.bump"),
        ("pass stamps: determinism", "another process"),
        ("pass counts: determinism", "a second run"),
        ("pass misreads: options", "with misreads.mode=rare"),
        ("codegen dates: determinism", "another process"),
        ("importer trusts: damaged input", "fault in the importer"),
        ("device idle: same results", "where 'interpreter' gives"),
        ("allocator misaligns: blocks", "not aligned"),
        ("allocator overlaps: blocks", "two blocks overlap"),
        ("allocator leaks: blocks", "when it was destroyed"),
        ("allocator miscounts: blocks", "when none are"),
        ("allocator ignores-failure: out of memory", "did not have"),
    ],
)
def test_a_broken_rule_is_found(findings, rule, cause):
    assert cause in findings[rule]


def test_only_the_broken_rule_fails(findings):
    for component in ("miscomputes", "stamps", "misreads", "ignores-failure"):
        assert len([rule for rule in findings if f" {component}:" in rule]) == 1


QUERY = "const void* tenon_plugin_query(const TenonHost* h, TenonStr i, TenonStr n) { return 0; }\n"
NULL_TABLE = "static const uint64_t table[2] = {sizeof table};\n" + QUERY.replace("0", "table")
NAMED = "TENON_MANIFEST(\"name = 'flawed'\\n%s\");\n"
WITH_A_PASS = NAMED % "[pass.x]"  # a plugin that only has data is never loaded


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        (QUERY, "manifest: it has no manifest"),
        (NAMED % "[pas.x]" + QUERY, "did you mean 'pass'"),
        (NAMED % "[pass.x]\\noptions.n = {type = 'int', default = 'one'}" + QUERY, "the default"),
        (NAMED % "[kind.'a.b']\\ncategory = 'stmt'\\nsignature = 'x y'" + QUERY, "manifest: "),
        (WITH_A_PASS + QUERY, "exports: "),
        (NAMED % "[service.'tenon.packer/1'.x]" + NULL_TABLE, "exports: "),
        (NAMED % "[service.'acme.oracle/1'.x]" + NULL_TABLE, "is all null"),
        (NAMED % "needs = ['acme']" + QUERY, "it needs the kinds 'acme.*'"),
        (WITH_A_PASS, "it does not export tenon_plugin_query"),
        (NAMED % "" + QUERY + "int helper(void) { return 1; }", "such as 'helper'"),
        (WITH_A_PASS + "int absent(void);\n" + QUERY.replace("0", "absent() ? h : 0"), "absent"),
        (
            WITH_A_PASS + QUERY + "static void __attribute__((constructor)) f() { abort(); }",
            "Abort",
        ),
    ],
)
def test_a_flawed_library_is_found(tmp_path, source, cause):
    (tmp_path / "flawed.c").write_text("#include <stdlib.h>\n#include <tenon/plugin.h>\n" + source)
    command("cc", "-shared", "-fPIC", f"-I{INCLUDE}", "flawed.c", "-o", "flawed.so", cwd=tmp_path)
    message = harness.tenon("check", "flawed.so", cwd=tmp_path, status=1).stderr
    assert cause in message and "flawed" in message
