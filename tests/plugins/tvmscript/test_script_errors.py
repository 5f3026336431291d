"""Bad scripts get a place and a cause."""

import random
import subprocess

import harness
import pytest
from script_tools import PLUGINS, function, printed, refusal, save

# A body, the error's line and column, and part of its text. Bodies start at 3:5.
BODIES = [
    ("A[0] = (1", "3:12", "never closed"),
    ("A[0] = [1)", "3:14", "does not match"),
    ('assert n > 0, "text', "3:19", "string is never closed"),
    ("A[0] = 1 $", "3:14", "unexpected character"),
    ("A[0] =\u00a01", "3:11", 'unexpected character "\\xa0"'),
    ("A[0] = 1\n  A[1] = 2", "4:7", "found more indentation"),
    ("if n:\n    A[0] = 1\n  A[1] = 2", "5:7", "matches no enclosing level"),
    ("for i in range(8)\n    A[i] = 0", "3:22", "expected ':'"),
    ("A[0] = 1e", "3:12", "not a number"),
    ("A[0] = 010", "3:12", "octal"),
    ("A[0] = 99999999999999999999", "3:12", "does not fit in 64 bits"),
    ("A[0] = 9 ** 9 ** 9", "3:14", "does not fit in 64 bits"),
    ("A[0] = 1 // 0", "3:14", "divides by zero"),
    ("A[0] = T.int8(200)", "3:19", "200 does not fit in int8"),
    ("count = n\nA[0] = cuont", "4:12", "did you mean 'count'?"),
    ("for i in range(8):\n    pass\nA[i] = 0", "5:7", "'i' is not defined"),
    ("F[0] = T.sqtr(F[0])", "3:12", "did you mean 'T.sqrt'?"),
    ('B = T.alloc_buffer((4,), "flaot32")', "3:30", "did you mean 'float32'?"),
    ('B = T.alloc_buffer((4,), scpoe="local")', "3:30", "did you mean 'scope'?"),
    ("F[0] = T.exp(F[0], F[1])", "3:24", "takes 1 positional arguments, but 2"),
    ("F[0] = T.max(F[0])", "3:12", "needs the argument 'b'"),
    ("A[0, 1] = 0", "3:5", "has 1 dimensions, but 2 indices"),
    ("A[0:n] = 0", "3:7", "constant length"),
    ("A[0:4] = A[0:2]", "3:5", "differ in their lanes"),
    ("A[F[0]] = 0", "3:5", "must be an integer"),
    ("A[0] = A", "3:12", "found the buffer 'A'"),
    ("m = T.int32()\nA[0] = m", "4:5", "'m' is used but not bound"),
    ("v = T.axis.spatial(8, n)", "3:9", "directly inside a T.block"),
    ('with T.block():\n    v = T.axis.remap("S", [n])', "4:32", "a loop's variable"),
    ("T.serial(8)", "3:5", "needs 'for'"),
    ("break", "3:5", "inside a loop"),
    ("for i in T.parallel(8):\n    break", "3:5", "serial or unrolled"),
    ('t = T.env_thread("threadIdx.x")\nA[t] = 0', "4:7", "not launched"),
    ('p = T.allocate_const([1, 2], "int8", [3])', "3:9", "do not fill its shape"),
    ('p = T.allocate_const("A?==", "int8", [1])', "3:26", "base64"),
    ('T.node("stoer", A, 0, 0)', "3:12", "did you mean 'store'?"),
    ('T.node("other.thing")', "3:12", "other.thing"),
    ("T.acme.mix(1, 2)", "3:5", "no plugin that was found defines it"),
]


@pytest.mark.parametrize(("body", "place", "cause"), BODIES)
def test_bad_body(tmp_path, body, place, cause):
    message = refusal(tmp_path, function(body))
    assert message.startswith(f"{place}: error: ")
    assert cause in message


GOOD = function("A[0] = 1")
NEEDS_PYTHON = [
    (function("A[0] = [i for i in range(3)]"), 3),
    (function('assert n > 0, f"{n}"'), 3),
    (function("for x in [1, 2]:\n    A[x] = 0"), 3),
    ("import numpy as np\n" + function("F[0] = np.random.seed"), 4),
    ("import os\nos.remove('script.py')\n" + GOOD, 2),
    ("def size():\n    return 4\n" + function("A[0] = size()"), 5),
    ("def make(n):\n    @T.prim_func\n    def main():\n        pass\n", 1),
    (GOOD + "main = optimized(main)\n", 4),
    (GOOD + "for i in range(3):\n    pass\n", 4),
]


@pytest.mark.parametrize(("source", "line"), NEEDS_PYTHON)
def test_python_is_refused_at_its_line(tmp_path, source, line):
    message = refusal(tmp_path, source)
    assert message.startswith(f"{line}:")
    assert "print the module first" in message


FILES = [
    ("", "no @T.prim_func"),
    (GOOD.encode("utf-16"), "save it as UTF-8"),
    (function("größe = 1").encode("latin-1"), "save the file as UTF-8"),
    (GOOD + GOOD, "two functions named 'main'"),
    (GOOD.replace("prim_func", "primfunc"), "did you mean 'T.prim_func'?"),
    (GOOD.replace("prim_func", "prim_func(privat=True)"), "did you mean 'private'?"),
    (function("pass", "A"), "'A' needs a type"),
    ("@I.ir_module\nclass A:\n    pass\n@I.ir_module\nclass B:\n    pass\n", "one module"),
]


@pytest.mark.parametrize(("source", "cause"), FILES)
def test_bad_file(tmp_path, source, cause):
    assert cause in refusal(tmp_path, source)


def test_error_from_a_syntax_hook(tmp_path):
    source = function("with T.acme.span(n, last=3):\n    pass")
    assert refusal(tmp_path, source, *PLUGINS) == "3:10: error: a span needs two constants"


MANY = 50_000
TOO_DEEP = {
    "parentheses": "A[0] = " + "(" * MANY + "n" + ")" * MANY,
    "calls": "A[0] = " + "T.abs(" * MANY + "n" + ")" * MANY,
    "sum": "A[0] = n" + " + n" * MANY,
    "signs": "A[0] = " + "-" * MANY + "n",
    "powers": "A[0] = " + "n ** " * MANY + "n",
    "elif": "if n:\n    pass\n" + "elif n:\n    pass\n" * MANY,
    "flat_scopes": 'T.attr(0, "k", 0)\n' * MANY,
    "grid": "for i in T.grid(*[1] * 5000):\n    pass",
    "lists": "x = 1\n" + "x = [x]\n" * MANY,
}


@pytest.mark.parametrize("name", TOO_DEEP)
def test_nesting_is_bounded(tmp_path, name):
    assert "nested more than" in refusal(tmp_path, function(TOO_DEEP[name]))


def test_nesting_just_below_the_limit(tmp_path):
    source = function("A[0] = " + "n - (" * 980 + "n - n" + ")" * 980)
    assert printed(tmp_path, source).count("n - ") == 981


@pytest.mark.parametrize(
    "body",
    [
        "x = [0]\n" + "x = [x, x]\n" * 60,
        "x = [0] * 2000000000",
        "x = T.meta_var(n)\n" + "x = T.meta_var(x + x)\n" * 60,
        "F[0] = F[0]" + " % F[1]" * 60,
    ],
    ids=["lists", "repetition", "aliases", "remainders"],
)
def test_expansion_is_bounded(tmp_path, body):
    assert "expand to more than" in refusal(tmp_path, function(body))


def test_damaged_programs_are_read_or_refused(tmp_path):
    generator = random.Random(7)
    texts = [path.read_text().split(" ") for path in sorted(harness.PROGRAMS.glob("*.py"))]
    refused = 0
    for _ in range(150):
        words = list(generator.choice(texts))
        words[generator.randrange(len(words))] = generator.choice(words)
        done = subprocess.run(
            [harness.TENON, "opt", "--round-trip", save(tmp_path, " ".join(words))],
            capture_output=True,
            text=True,
        )
        assert done.returncode in (0, 1), done.stderr
        refused += done.returncode
    assert refused > 50


def test_a_skipped_decorator_at_the_end_of_the_file(tmp_path):
    message = refusal(tmp_path, function("A[0] = 1") + "@pytest.mark.skip\n")
    assert "expected 'def' or 'class', found the end of the file" in message
