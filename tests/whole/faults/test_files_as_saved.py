"""Arrays, pipelines and paths as people save them, and the limits on them."""

import io
import zipfile

import harness
import numpy as np
import pytest

A = np.arange(6, dtype=np.float32).reshape(2, 3)
B = A[::-1] * 10
SAVERS = [np.savez, np.savez_compressed]


@pytest.fixture
def program(tmp_path):
    source = """
        def main(A: T.Buffer((2, 3), "float32"), B: T.Buffer((2, 3), "float32"), Y: T.Buffer((2, 3), "float32")):
            for i, j in T.grid(2, 3):
                Y[i, j] = A[i, j] - B[i, j]
    """  # noqa: E501
    return harness.script(tmp_path, source)


def run(program, *inputs, flags=(), status=0):
    """Gives the result as lists, or the message."""
    words = [word for given in inputs for word in ("--input", given)]
    words += ["--output", "y.npy", "-p", "interpret", *flags]
    done = harness.tenon("run", program, *words, cwd=program.parent, status=status)
    assert (program.parent / "y.npy").exists() == (status == 0)
    return done.stderr if status else np.load(program.parent / "y.npy").tolist()


@pytest.mark.parametrize("save", SAVERS)
def test_npz_gives_inputs_by_name_in_order_or_one_by_one(tmp_path, program, save):
    save(tmp_path / "named.npz", B=np.asfortranarray(B), A=A.astype(">f4"))
    save(tmp_path / "numbered.npz", A, B)
    save(tmp_path / "one.npz", anything=A)
    save(tmp_path / "steps.npz", A=[A, B], B=[B, B])
    assert run(program, "named.npz") == (A - B).tolist()
    assert run(program, "numbered.npz") == (A - B).tolist()
    assert run(program, "one.npz", "B=named.npz") == (A - B).tolist()
    assert run(program, "B=one.npz", "A=named.npz") == (A - A).tolist()
    assert run(program, "steps.npz", flags=["--sequence"]) == np.array([A - B, B - B]).tolist()


def test_npz_with_the_64_bit_records_of_a_large_one(tmp_path, program, monkeypatch):
    monkeypatch.setattr(zipfile, "ZIP64_LIMIT", 10)
    np.savez_compressed(tmp_path / "x.npz", A=A, B=B)
    assert b"PK\6\6" in (tmp_path / "x.npz").read_bytes()
    assert run(program, "x.npz") == (A - B).tolist()


def zipped(names, method=zipfile.ZIP_STORED):
    np.save(array := io.BytesIO(), A)
    with zipfile.ZipFile(file := io.BytesIO(), "w", method) as archive:
        for name in names:
            archive.writestr(name, array.getvalue())
    return file.getvalue()


GOOD = zipped(["A.npy", "B.npy"])


@pytest.mark.parametrize(
    ("data", "given", "cause"),
    [
        (GOOD[:-30], "x.npz", "truncated or damaged"),
        (GOOD.replace(A.tobytes(), B.tobytes()), "x.npz", "truncated or damaged"),
        (GOOD.replace(b"B.npy", b"A.npy"), "x.npz", "two arrays named 'A'"),
        (zipped([]), "x.npz", "it holds no array"),
        (zipped(["data.pkl"]), "x.npz", "'data.pkl', which is no array"),
        (zipped(["A.npy"], zipfile.ZIP_BZIP2), "x.npz", "compressed in another way"),
        (zipped(["A.npy", "B.npy", "C.npy"]), "x.npz", "no parameter 'C'"),
        (zipped(["p.npy", "q.npy"]), "A=x.npz", "no array 'A'; it holds: p, q"),
    ],
    ids=range(8),
)
def test_a_bad_npz(tmp_path, program, data, given, cause):
    (tmp_path / "x.npz").write_bytes(data)
    assert cause in run(program, given, status=1)


@pytest.mark.parametrize(
    ("order", "shape", "cause"),
    [("1", "(1,)", "no valid fortran_order"), ("True", (1,) * 65, "more than 64 axes")],
)
def test_a_bad_npy_header(tmp_path, program, order, shape, cause):
    header = f"{{'descr': '<f4', 'fortran_order': {order}, 'shape': {shape}}}".encode()
    (tmp_path / "x.npy").write_bytes(b"\x93NUMPY\1\0" + bytes([len(header), 0]) + header + bytes(4))
    assert cause in run(program, "x.npy", status=1)


def test_paths_with_spaces_quotes_and_other_letters(tmp_path, program):
    folder = tmp_path / 'Zoë\'s "模型", a=b; $HOME'
    folder.mkdir()
    program = program.rename(folder / "my prógram.PY")
    (folder / "base ü.toml").write_text('extends = "mcu"')
    (folder / "p ü.toml").write_bytes('\ufeffextends = "base ü.toml"\r\n'.encode())
    np.savez(folder / "in 'put.npz", A=A, B=B)
    env = {"TENON_CACHE": folder / "cache ö", "TMPDIR": folder}
    harness.tenon("build", program, "-p", folder / "p ü.toml", "-o", folder / "out é", env=env)
    files = ["--input", folder / "in 'put.npz", "--output", f"Y={folder}/y é.npy"]
    harness.tenon("run", folder / "out é", *files, env=env)
    assert np.load(folder / "y é.npy").tolist() == (A - B).tolist()


def pool_of(program, size, status):
    (program.parent / "p.toml").write_text(f'[[info.pools]]\nname = "a"\nsize = "{size}"')
    return harness.tenon("opt", program, "-p", program.parent / "p.toml", status=status)


@pytest.mark.parametrize("size", ["64K", "64\u00a0KiB", "65 536", "65_536 bytes", "0X10000"])
def test_more_sizes_as_typed(program, size):
    assert "65536" in pool_of(program, size, 0).stdout


@pytest.mark.parametrize(
    ("size", "cause"),
    [
        ("64 kB", "may count in 1000s or in 1024s"),
        ("1.000k", "may be a decimal point or a separator of thousands"),
        ("65,536", "a number of bytes"),
        ("0x-10", "a number of bytes"),
        ("9999999T", "a number of bytes"),
    ],
)
def test_sizes_that_are_refused(program, size, cause):
    message = pool_of(program, size, 1).stderr
    assert "p.toml:3:8" in message and cause in message


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("#" * (1 << 20) + "\n", "more than 1 MiB"),
        ("a = " + "[" * 33 + "]" * 33, "nested more than 32 deep"),
        ("a = " + "[" * 100_000, "nested"),
        ("a" + ".a" * 100_000 + " = 1", "too many parts"),
        ('extends = "p.toml\\u0000x"', "a path cannot hold a zero byte"),
    ],
    ids=range(5),
)
def test_pipelines_past_a_limit(tmp_path, program, text, cause):
    (tmp_path / "p.toml").write_text(text)
    assert cause in harness.tenon("opt", program, "-p", tmp_path / "p.toml", status=1).stderr


@pytest.mark.parametrize("text", ["[#]", "[]", "a = [}", "größe = 1", "a = [1,,]"])
def test_a_pipeline_with_a_slip_of_the_keyboard(tmp_path, program, text):
    (tmp_path / "p.toml").write_text(text)
    assert "p.toml:1:" in harness.tenon("opt", program, "-p", tmp_path / "p.toml", status=1).stderr


def test_a_file_past_the_limit_is_not_read(tmp_path):
    with open(tmp_path / "huge.py", "wb") as file:
        file.truncate(2 << 30)
    assert "2 GiB or more" in harness.tenon("opt", tmp_path / "huge.py", status=1).stderr
