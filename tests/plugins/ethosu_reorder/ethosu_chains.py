"""Chains of NPU calls as TVMScript, and a naive timing model with brute force to judge them by."""

import functools
import random
import re
from dataclasses import dataclass


@dataclass
class Layer:
    cycles: int
    output_bytes: int
    weight_bytes: int = 0
    copy_cycles: int = 0


def random_chain(seed, length=None):
    rng = random.Random(seed)
    layers = []
    for _ in range(length or rng.randint(6, 14)):
        layer = Layer(rng.randint(100, 1000), 4 * rng.randint(16, 256))
        if rng.random() < 0.6:
            layer.weight_bytes = 16 * rng.randint(2, 48)
            layer.copy_cycles = int(layer.cycles * rng.uniform(0.25, 2))
        layers.append(layer)
    return layers


def copy(source, length, target):
    return f'T.evaluate(T.call_extern("ethosu_copy", {source}, {length}, {target}, dtype="handle"))'


def compute(source, target, weights=None, bias=None, activation="NONE"):
    def feature_map(address):
        return f'"int8", 1, 1, 4, 1, 0, 1, {address}, 0, 0, 0, T.float32(1), 0, "NHWC", 4, 4, 1'

    name, middle = "pooling", '"MAX", 1, 1, 1, 1, 1, 1'
    if weights:
        name, middle = (
            "depthwise_conv2d",
            f"1, 1, 1, 1, 1, 1, {weights}, 16, 0, {bias or weights}, 16",
        )
    return (
        f'T.evaluate(T.call_extern("ethosu_{name}", {feature_map(source)}, {feature_map(target)}, '
        f'{middle}, 0, 0, 0, 0, "{activation}", 0, 0, "TFL", "NONE", 0, 0, 0, dtype="handle"))'
    )


def hinted(cycles, statement):
    return f'with T.attr(None, "pragma_compute_cycles_hint", {cycles}):\n        {statement}'


def function(lines):
    params = ", ".join(f'{name}: T.Buffer[(1024,), "int8"]' for name in ("x", "flash", "y"))
    return f"@T.prim_func\ndef main({params}) -> None:\n" + "".join(f"    {s}\n" for s in lines)


def script_of(layers):
    lines, source = [], "x[0]"
    for index, layer in enumerate(layers):
        weights, target = None, "y[0]"
        if layer.weight_bytes:
            weights = f"w{index}[0]"
            lines.append(f'w{index} = T.decl_buffer([{layer.weight_bytes}], "uint8")')
            lines.append(hinted(layer.copy_cycles, copy("flash[0]", layer.weight_bytes, weights)))
        if index < len(layers) - 1:
            target = f"a{index}[0]"
            lines.append(f'a{index} = T.decl_buffer([{layer.output_bytes}], "int8")')
        lines.append(hinted(layer.cycles, compute(source, target, weights)))
        source = target
    return function(lines)


def order_in(text):
    """The calls of printed TVMScript: each copy's target, and k0, k1, ... for the computes."""
    order, kernels = [], 0
    for line in text.splitlines():
        if '"ethosu_copy"' in line:
            order.append(re.findall(r"(\w+)\[", line)[-1])
        elif '"ethosu_' in line:
            order.append(f"k{kernels}")
            kernels += 1
    return order


class Machine:
    """Tight timing, from the finish time of every job so far."""

    def __init__(self, layers, depth):
        self.layers, self.depth = layers, depth
        self.weighted = [index for index, layer in enumerate(layers) if layer.weight_bytes]

    def copy(self, state, index):
        now, kernels, copies, ready = state
        now = max(now, kernels[-1], copies[-self.depth])
        end = max(now, copies[-1]) + self.layers[index].copy_cycles
        return now, kernels, (*copies, end), {**ready, index: end}

    def kernel(self, state):
        now, kernels, copies, ready = state
        index = len(kernels) - 2
        now = max(now, kernels[-2], ready.get(index, 0))
        return now, (*kernels, max(now, kernels[-1]) + self.layers[index].cycles), copies, ready

    def live(self, state):
        """During the next kernel."""
        index, last = len(state[1]) - 2, len(self.layers) - 1
        maps = sum(self.layers[i].output_bytes for i in (index - 1, index) if 0 <= i < last)
        return maps + sum(self.layers[i].weight_bytes for i in state[3] if i >= index)

    START = (0, (0, 0), (0, 0), {})

    def replay(self, order):
        state, peak = self.START, 0
        for name in order:
            if name[0] == "k":
                peak = max(peak, self.live(state))
            state = self.kernel(state) if name[0] == "k" else self.copy(state, int(name[1:]))
        return state[1][-1], peak

    def brute_force(self, limit, budget):
        """The fewest cycles of all legal orders within the limit; None if there are too many."""
        best, stack = None, [self.START]
        while stack:
            if (budget := budget - 1) < 0:
                return None
            state = stack.pop()
            index = len(state[1]) - 2
            if index == len(self.layers):
                best = min(best or state[1][-1], state[1][-1])
            elif self.live(state) <= limit:
                stack += [self.copy(state, i) for i in self.weighted if i not in state[3]]
                if index in state[3] or index not in self.weighted:
                    stack.append(self.kernel(state))
        return best

    def orders_faster_than(self, cycles, limit, state=START, order=()):
        index = len(state[1]) - 2
        if state[1][-1] + sum(layer.cycles for layer in self.layers[index:]) >= cycles:
            return
        if index == len(self.layers):
            yield order
        elif self.live(state) <= limit:
            steps = [(f"w{i}", self.copy(state, i)) for i in self.weighted if i not in state[3]]
            if index in state[3] or index not in self.weighted:
                steps.append((f"k{index}", self.kernel(state)))
            for name, after in steps:
                yield from self.orders_faster_than(cycles, limit, after, (*order, name))

    def has_addresses(self, order, limit):
        """Whether any placement fits: tries each way to stack the buffers from the bottom up."""
        boxes = [(range(i, i + 2), layer.output_bytes) for i, layer in enumerate(self.layers[:-1])]
        for i in self.weighted:
            first = sum(name[0] == "k" for name in order[: order.index(f"w{i}")])
            boxes.append((range(first, i + 1), self.layers[i].weight_bytes))

        @functools.cache
        def fits(left, tops):
            for time, top in enumerate(tops):
                if top + sum(boxes[i][1] for i in left if time in boxes[i][0]) > limit:
                    return False
            for i in left:
                times, size = boxes[i]
                base = max(tops[time] for time in times)
                raised = (
                    base + size if t in times else max(base, top) for t, top in enumerate(tops)
                )
                if fits(left - {i}, tuple(raised)):
                    return True
            return not left

        return fits(frozenset(range(len(boxes))), (0,) * len(self.layers))
