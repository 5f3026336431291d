"""Times LiteRT, with XNNPACK, whenever the benchmark asks.

Usage: litert_peer.py MODEL THREADS. It prints "ready", the model's multiply-adds and their type,
or "refused" and why. Then each line of input is a number of calls, and each answer the seconds per
call for the model and for an empty model.
"""

import sys
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
from ai_edge_litert.interpreter import Interpreter

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests/helpers"))

from tflite_models import ModelWriter  # noqa: E402


def load(model: bytes, threads: int = 1) -> Interpreter:
    interpreter = Interpreter(model_content=model, num_threads=threads)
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


def multiply_adds(interpreter: Interpreter) -> tuple[int, str]:
    """Those of convolutions and fully connected layers, taps in the padding included."""
    tensors = {details["index"]: details for details in interpreter.get_tensor_details()}
    count, dtype = 0, "int8"
    for op in interpreter._get_ops_details():
        if op["op_name"] in ("CONV_2D", "DEPTHWISE_CONV_2D", "FULLY_CONNECTED"):
            weights, output = tensors[op["inputs"][1]], tensors[op["outputs"][0]]
            count += int(np.prod(output["shape"][:-1])) * int(np.prod(weights["shape"]))
            dtype = np.dtype(weights["dtype"]).name
    return count, dtype


def seconds_per_call(interpreter: Interpreter, calls: int, clock: Callable[[], float]) -> float:
    invoke = interpreter.invoke
    invoke()  # the other side has just had the caches
    start = clock()
    for _ in range(calls):
        invoke()
    return (clock() - start) / calls


def main() -> None:
    try:
        interpreter = load(Path(sys.argv[1]).read_bytes(), int(sys.argv[2]))
    except (ValueError, RuntimeError) as error:
        print("refused", " ".join(str(error).split())[:60], flush=True)
        return
    if not any(op["op_name"] == "DELEGATE" for op in interpreter._get_ops_details()):
        print("refused XNNPACK took none of its operators", flush=True)
        return
    empty = load(empty_model())
    print("ready", *multiply_adds(interpreter), flush=True)
    clock = time.thread_time if sys.argv[2] == "1" else time.perf_counter
    for line in sys.stdin:
        model = seconds_per_call(interpreter, int(line), clock)
        print(model, seconds_per_call(empty, 200, clock), flush=True)


if __name__ == "__main__":
    main()
