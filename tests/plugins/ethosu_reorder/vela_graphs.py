"""Seeded graphs with CPU operators in the middle, and Vela to compile them."""

import itertools
import random
import subprocess
import sys

from ethosu_streams import load, payloads
from random_graphs import SAME, RandomGraph

# The accelerators, the system and the memory modes.
TARGETS = {
    "u55": ([128, 128, 32, 64, 256], "Ethos_U55_High_End_Embedded", ["Shared_Sram"]),
    "u65": ([256, 512], "Ethos_U65_High_End", ["Dedicated_Sram", "Dedicated_Sram", "Shared_Sram"]),
}


class Network(RandomGraph):
    """Layers that keep the size of an image, so that any two results can be joined."""

    def conv(self, x, channels=None, taps=None):
        channels = channels or self.pick([3, 8, 16, 16, 24, 32, 32, 64])
        taps = taps or self.pick([1, 3])
        weights = self.weights(x, [channels, taps, taps, x.shape[3]], 0)
        options = {"padding": SAME, "strideH": 1, "strideW": 1}
        return self.emit("CONV_2D", [x, *weights], [*x.shape[:3], channels], **options)

    def on_cpu(self, x):
        """Vela leaves these to the CPU, and they lose no byte."""
        _, rows, columns, depth = x.shape
        folded = [1, rows // 2, columns // 2, 4 * depth]
        y = self.move("SPACE_TO_DEPTH", x, [], folded, blockSize=2)
        return self.move("DEPTH_TO_SPACE", y, [], x.shape, blockSize=2)

    def add(self, x, other):
        if x.shape != other.shape:
            x = self.conv(x, other.shape[3])
        return self.emit("ADD", [x, other], x.shape, self.quantization(gain=4))

    def concatenate(self, *parts):
        quantization = parts[0].quantization
        parts = [
            x
            if x.quantization == quantization
            else self.emit("QUANTIZE", [x], x.shape, quantization)
            for x in parts
        ]
        shape = [*parts[0].shape[:3], sum(x.shape[3] for x in parts)]
        return self.emit("CONCATENATION", parts, shape, quantization, axis=3)

    def lstm(self, name, x):
        """With the intermediate tensors that Vela wants."""
        y = super().lstm(name, x)
        gates = [self.model.tensor([0], "float32") for _ in range(4)]
        hidden = self.model.tensor([0], y.dtype, *y.quantization)
        self.model.graph.operators[-1].intermediates = [*gates, hidden]
        return y

    def recurrent(self, x):
        """Three steps of an LSTM give each channel a bias."""
        steps = self.input((self.pick([1, 1, 2]), 3, 8))
        y = self.lstm("UNIDIRECTIONAL_SEQUENCE_LSTM", steps)
        y = self.conv(self.reshaped(y, (1, 1, 1, y.size)), x.shape[3], 1)
        return self.emit("ADD", [x, y], x.shape, self.quantization(gain=4))

    def with_skips(self):
        side = self.pick([4, 8, 12, 16])
        made = [self.input((1, side, side, self.pick([3, 8, 16])))]
        for stretch in range(self.between(2, 4)):
            if stretch:
                made.append(self.on_cpu(made[-1] if self.between(0, 4) else self.pick(made)))
            for _ in range(self.between(1, 4)):
                x, earlier, layer = made[-1], self.pick(made), self.between(0, 9)
                if layer < 2 + stretch:
                    made.append(self.add(x, earlier) if stretch else self.conv(x))
                elif layer == 8 and x.shape[3] + earlier.shape[3] <= 96:
                    made.append(self.concatenate(x, earlier))
                elif layer == 7 and self.one_in(3):
                    made.append(self.recurrent(x))
                elif layer == 9:
                    made.append(self.unary(self.pick(["TANH", "LOGISTIC", "HARD_SWISH"]), x))
                else:
                    made.append(self.conv(x))
        read = {index for each in self.model.graph.operators for index in each.inputs}
        self.model.graph.outputs = [x.index for x in made if x.index not in read]
        return self


def compile_with_vela(source, accelerator, system, memory, *flags):
    """Gives the compiled model's path, or None if Vela fails."""
    command = [sys.executable, "-m", "ethosu.vela", source, "--output-dir", source.parent]
    command += ["--config", "Arm/vela.ini", "--accelerator-config", accelerator]
    command += ["--system-config", system, "--memory-mode", memory, *flags]
    done = subprocess.run(command, capture_output=True, timeout=300)
    return source.with_stem(f"{source.stem}_vela") if done.returncode == 0 else None


def has_any_operators(seed):
    return seed % 3 == 2


def random_vela_model(seed, npu, folder):
    """A network with skips or, for one seed in three, a graph of any operators.

    Draws again where Vela fails, as it does on some, or gives the NPU nothing to do.
    """
    sizes, system, memories = TARGETS[npu]
    for draw in itertools.islice(itertools.count(seed, 1_000_000), 10):
        graph, rng = Network(draw), random.Random(draw)
        graph.grow(10) if has_any_operators(seed) else graph.with_skips()
        accelerator, memory = f"ethos-{npu}-{rng.choice(sizes)}", rng.choice(memories)
        flags = ["--optimise", "Size"] if rng.random() < 0.15 else []
        source = graph.model.write(folder / "model.tflite")
        path = compile_with_vela(source, accelerator, system, memory, *flags)
        if path and payloads(load(path)):
            return path
    raise AssertionError("Vela compiles none of these graphs")
