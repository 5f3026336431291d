"""Times LiteRT, with XNNPACK on one thread, whenever the benchmark asks.

Usage: litert_peer.py MODEL. It prints "ready", or "refused" and why. Then each line of input is a
number of calls, and each answer the seconds per call for the model and for an empty model.
"""

import sys
import time
from pathlib import Path

import numpy as np
from ai_edge_litert.interpreter import Interpreter

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))

from tflite_models import ModelWriter  # noqa: E402


def load(model: bytes) -> Interpreter:
    interpreter = Interpreter(model_content=model, num_threads=1)
    interpreter.allocate_tensors()
    for details in interpreter.get_input_details():
        # The same values as in models.cpp.
        values = np.arange(np.prod(details["shape"])) * 37 % 128
        tensor = values.astype(details["dtype"]).reshape(details["shape"])
        interpreter.set_tensor(details["index"], tensor)
    return interpreter


def empty_model() -> bytes:
    """With no operator to run, all of a call's time is overhead."""
    model = ModelWriter()
    model.graph.outputs = [model.input([1], np.float32)]
    return model.serialize()


def seconds_per_call(interpreter: Interpreter, calls: int) -> float:
    invoke = interpreter.invoke
    invoke()  # the other side has just had the caches
    start = time.perf_counter()
    for _ in range(calls):
        invoke()
    return (time.perf_counter() - start) / calls


def main() -> None:
    try:
        interpreter = load(Path(sys.argv[1]).read_bytes())
    except (ValueError, RuntimeError) as error:
        print("refused", " ".join(str(error).split())[:60], flush=True)
        return
    if not any(op["op_name"] == "DELEGATE" for op in interpreter._get_ops_details()):
        print("refused XNNPACK took none of its operators", flush=True)
        return
    empty = load(empty_model())
    print("ready", flush=True)
    for line in sys.stdin:
        print(seconds_per_call(interpreter, int(line)), seconds_per_call(empty, 200), flush=True)


if __name__ == "__main__":
    main()
