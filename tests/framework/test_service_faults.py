"""A fault in an outsider's service names that plugin, and not the one of tenon's that called it."""

import harness
import pytest
from probing import MODEL

FAULTY = harness.BUILD / "tests/framework/faulty.so"
MESH = harness.PROGRAMS / "matmul_2d_mesh.py"
FIRMWARE = ["build", MODEL, "-p", "mcu", "-o", "out"]


def using(folder, kind):
    return harness.script(
        folder,
        f"""
        def main(Y: T.Buffer((4,), "int32")):
            for i in range(4):
                Y[i] = T.faulty.{kind}(i)
        """,
    )


def with_info(folder):
    return harness.script(
        folder,
        """
        @I.ir_module
        class Module:
            I.module_global_infos({"things": [I.faulty.validated()]})
        """,
    )


def chosen(interface):
    return f"--set=services.tenon.{interface}/1=faulty"


# How each service comes to be called.
COMMANDS = {
    "packer": lambda _: [*FIRMWARE, chosen("packer")],
    "printer": lambda _: ["opt", MODEL, chosen("printer")],
    "expander": lambda folder: ["run", using(folder, "expanded"), "-p", "interpret"],
    "evaluator": lambda folder: ["run", using(folder, "evaluated"), "-p", "interpret"],
    "emitter": lambda folder: ["build", using(folder, "emitted"), "-p", "host", "-o", "out"],
    "syntax": lambda folder: ["opt", using(folder, "spelled")],
    "validator": lambda folder: ["opt", with_info(folder)],
    "collectives": lambda _: [
        *["opt", MESH, "-p", "interpret", "--verify"],
        "--set=mesh-interpreter.collectives=faulty",
    ],
    "device": lambda _: [*FIRMWARE, "--set=record-answers.device=faulty"],
}


def message(folder, arguments, fault, status=3):
    arguments = [*arguments, "--plugin-path", FAULTY]
    return harness.tenon(*arguments, env={"FAULT": fault}, cwd=folder, status=status).stderr


def assert_blames_only_the_service(said, interface, cause):
    assert cause in said and said.count(" of plugin '") == 1
    assert "of plugin 'faulty'" in said and interface in said.split("a fault in the ")[1]


@pytest.mark.parametrize("interface", COMMANDS)
@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ("silent", "gave no reason"),
        ("null", "its table lacks"),
        ("short", "its table lacks"),
        ("throws", "an exception crossed the ABI: over the wall"),
        ("misuses", "`equal` was given the unknown handle"),
        ("admits", "the dongle is missing"),
    ],
)
def test_a_fault_of_any_service(tmp_path, interface, fault, cause):
    said = message(tmp_path, COMMANDS[interface](tmp_path), fault)
    assert_blames_only_the_service(said, interface, cause)
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("interface", "fault", "cause"),
    [
        ("packer", "overlap", "overlaps"),
        ("packer", "height", "lies outside the height"),
        ("packer", "bound", "below its lower bound"),
        ("printer", "handle", "an unknown handle"),
        ("printer", "sort", "no text"),
        ("expander", "handle", "an unknown handle"),
        ("expander", "sort", "float64 cannot stand for int32"),
        ("expander", "unbound", "'stray' is used but not bound"),
        ("expander", "mixed", "'b' of 'add' must be int32"),
        ("expander", "endless", "nest without end"),
        ("emitter", "handle", "an unknown handle"),
        ("emitter", "sort", "no text"),
        ("emitter", "declarations", "not a `list` of `str`"),
        ("syntax", "handle", "an unknown handle"),
        ("syntax", "sort", "no node"),
        ("collectives", "empty", "its job has fewer than"),
    ],
)
def test_a_wrong_result(tmp_path, interface, fault, cause):
    said = message(tmp_path, COMMANDS[interface](tmp_path), fault)
    assert_blames_only_the_service(said, interface, cause)


@pytest.mark.parametrize("interface", ["packer", "expander", "evaluator", "emitter", "syntax"])
def test_a_refusal_is_no_fault(tmp_path, interface):
    said = message(tmp_path, COMMANDS[interface](tmp_path), "refuses", status=1)
    assert "the dongle is missing" in said and "fault in" not in said


def test_a_service_of_an_unknown_interface_is_named(tmp_path):
    arguments = ["opt", MODEL, "--pass", "consult"]
    for fault, cause in (("admits", "the dongle is missing"), ("misuses", "unknown handle")):
        assert_blames_only_the_service(message(tmp_path, arguments, fault), "oracle", cause)
    said = message(tmp_path, arguments, "silent")
    assert "pass 'consult'" in said and "or in the faulty.oracle/1 service 'faulty'" in said


def test_a_packer_that_is_not_named_is_tried_and_not_used(tmp_path):
    plain = harness.metrics(*FIRMWARE, cwd=tmp_path)["pools.workspace.bytes"]
    beside = [*FIRMWARE, "--plugin-path", FAULTY]
    figures = harness.metrics(*beside, cwd=tmp_path, env={"FAULT": "refuses"})
    assert figures["pools.workspace.bytes"] == plain
    assert_blames_only_the_service(message(tmp_path, FIRMWARE, "silent"), "packer", "no reason")
