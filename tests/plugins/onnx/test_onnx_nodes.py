"""ONNX's own node tests: each passes, or is refused with what it lacks."""

import random

import harness
import node_cases


def failures(ends):
    return {name: said for name, (end, said) in ends.items() if end == node_cases.FAILED}


def test_all_in_the_interpreter_as_the_docs_say():
    ends = node_cases.outcomes(node_cases.all_cases(), "interpret")
    assert failures(ends) == {}
    assert node_cases.table(ends) in (harness.ROOT / "docs/onnx.md").read_text()


def test_a_sample_on_the_host():
    cases = random.Random(0).sample(node_cases.all_cases(), 80)
    assert failures(node_cases.outcomes(cases, "host")) == {}
