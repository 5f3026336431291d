"""What the tests of TVMScript share."""

import textwrap

import harness

PLUGINS = ("--plugin-path", harness.BUILD / "tests/plugins/tvmscript/plugins")
SIGNATURE = 'A: T.Buffer((8,), "int32"), F: T.Buffer((8,), "float32"), n: T.int32'


def function(body, signature=SIGNATURE):
    """A bare function whose body starts on line 3."""
    lines = textwrap.indent(textwrap.dedent(body).strip("\n"), "    ")
    return f"@T.prim_func\ndef main({signature}):\n{lines}\n"


def save(folder, source):
    path = folder / "script.py"
    path.write_bytes(source if isinstance(source, bytes) else source.encode())
    return path


def printed(folder, source, *args, warns=None):
    """The text as tenon prints it, which is also checked to read back equal."""
    return harness.tenon("opt", save(folder, source), "--round-trip", *args, warns=warns).stdout


def printed_body(folder, source, *args, warns=None):
    """The lines of the only function's body."""
    lines = printed(folder, source, *args, warns=warns).splitlines()
    header_end = next(at for at, line in enumerate(lines) if line[4:5] in "d)" and line[-1:] == ":")
    return [line[8:] for line in lines[header_end + 1 :]]


def refusal(folder, source, *args):
    """The error, from its line number on."""
    done = harness.tenon("opt", save(folder, source), *args, status=1)
    assert done.stdout == ""
    return done.stderr.rpartition("script.py:")[2].strip()
