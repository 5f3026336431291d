"""Ctrl-C and its like end tenon and all that it started, and leave nothing behind."""

import os
import shutil
import signal
import subprocess
import time
from pathlib import Path

import harness
import pytest

SIGNALS = [signal.SIGINT, signal.SIGTERM, signal.SIGHUP]
PLACES = {"TMPDIR": "tmp", "TENON_CACHE": "cache", "CC": "tool"}
PROGRAM = """
    def main(Y: T.Buffer((1,), "int32")):
        Y[0] = 7
"""
# Its child ignores the signals, and it has temporary files of its own.
STUCK = """#!/bin/sh
mkdir "$TMPDIR/own" && touch "$TMPDIR/own/file"
(trap '' INT TERM HUP; exec sleep 60) &
echo $$ $! > "$0.draft" && mv "$0.draft" "$0.started"
wait
"""


def is_running(process):
    try:
        return Path(f"/proc/{process}/stat").read_text().rpartition(") ")[2][0] != "Z"
    except (FileNotFoundError, ProcessLookupError):
        return False


def start(folder, tool, *args, action=signal.SIG_DFL):
    """Gives tenon's process once it has started the script `tool`, and the ids that this noted."""
    harness.script(folder, PROGRAM)
    (folder / "tmp").mkdir()
    (folder / "tool").write_text(tool)
    (folder / "tool").chmod(0o755)

    def set_actions():
        for each in SIGNALS:
            signal.signal(each, action)

    process = subprocess.Popen(
        [harness.TENON, *args],
        env={**os.environ, **{name: str(folder / path) for name, path in PLACES.items()}},
        cwd=folder,
        start_new_session=True,
        preexec_fn=set_actions,
    )
    while not (folder / "tool.started").exists():
        assert process.poll() is None
        time.sleep(0.01)
    return process, (folder / "tool.started").read_text().split()


@pytest.mark.parametrize("send", [os.kill, os.killpg])
@pytest.mark.parametrize("interrupt", SIGNALS)
@pytest.mark.parametrize(
    "command",
    [
        "run program.py --output y.npy",
        "build program.py -o out --precompile",
        "run program.py -p cortex-m4 --set qemu.compiler=./tool",
        "run program.py -p cortex-m4 --set qemu.emulator=./tool",
        "check PLUGIN",
    ],
)
def test_an_interrupted_tool(tmp_path, command, interrupt, send):
    if "emulator" in command and not shutil.which("arm-none-eabi-gcc"):
        pytest.skip("there is no cross compiler")
    plugin = harness.BUILD / "lib" / "tenon" / "c.so"
    words = [plugin if word == "PLUGIN" else word for word in command.split()]
    process, started = start(tmp_path, STUCK, *words)
    send(process.pid, interrupt)
    try:
        assert process.wait(10) == -interrupt
        time.sleep(0.05)  # a killed process takes a moment to end
        assert not any(map(is_running, started))
    finally:
        for each in filter(is_running, started):
            os.kill(int(each), signal.SIGKILL)
    left = {str(path.relative_to(tmp_path)) for path in tmp_path.rglob("*")}
    assert left <= {"tmp", "cache", "tool", "tool.started", "program.py"}


@pytest.mark.parametrize("interrupt", SIGNALS)
def test_an_ignored_signal_stays_ignored(tmp_path, interrupt):
    tool = '#!/bin/sh\ntouch "$0.started"\nsleep 0.3\nexec cc "$@"'
    args = ["run", "program.py", "--output", "y.npy"]
    process, _ = start(tmp_path, tool, *args, action=signal.SIG_IGN)
    os.killpg(process.pid, interrupt)
    assert process.wait(60) == 0 and (tmp_path / "y.npy").exists()
