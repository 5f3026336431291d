"""The emulated targets, and layers that reach the corners of their kernels."""

import harness
import numpy as np
from nn.random_operators import RandomOperators
from tflite_models import SAME, VALID, ModelWriter, run_on_tflite_micro, window_positions

ARM_CORES = ["cortex-m4", "cortex-m55"]
CORES = [*ARM_CORES, "rv32", "rv32v"]
TARGETS = [*ARM_CORES, "neon", "rv32", "rv32v"]
WEIGHTED = ["conv2d", "depthwise_conv2d", "fully_connected"]


def arguments(target, folder):
    if target in CORES:
        return ["-p", target]
    pipeline = folder / "neon.toml"
    pipeline.write_text(
        'extends = "host"\n[run]\ndevice = "qemu"\n[set]\n"select-target.isa" = "neon"\n'
    )
    return ["-p", pipeline]


class Extremes(RandomOperators):
    """Long sums, large windows, filters of zeros, and constants at the ends of their ranges."""

    def layer(self, name, input_shape, filter_shape, axis, output_shape, **options):
        source, target = self.quantization(), self.quantization()
        channels = filter_shape[axis]
        terms = np.prod(filter_shape) // channels
        least, most = self.pick([(-127, 127), (-127, 127), (-128, -120), (120, 127), (-2, 2)])
        filters = self.random.randint(least, most + 1, filter_shape).astype(np.int8)
        share = self.pick([0, 0, 0.7, 0.9, 1])
        np.moveaxis(filters, axis, 0)[self.random.uniform(size=channels) < share] = 0
        ratios = 2 ** self.random.uniform(-2, 0, channels) / (abs(least) * np.sqrt(terms))
        bias = self.random.randint(-5000, 5000, channels)
        odd = self.random.uniform(size=channels) < 0.2
        oddity = self.pick(["none", "vanishing", "large bias", "large ratio"])
        if oddity == "vanishing":
            ratios[odd] = 2 ** self.random.uniform(-36, -24, odd.sum())
            bias[odd] = self.random.randint(-(2**30), 2**30, odd.sum())
        elif oddity == "large bias":
            ratios[odd] = 2.0**-18
            bias[odd] = self.random.randint(-(2**24), 2**24, odd.sum())
        elif oddity == "large ratio":
            ratios[odd] = self.pick([0.5, 0.75, 1, 3])
        scales = (ratios * target[0] / source[0]).astype(np.float32)
        inputs = [
            self.input(input_shape, source),
            self.model.constant(filters, scales, axis=axis),
            self.model.constant(bias.astype(np.int32), scales * np.float32(source[0])),
        ]
        options["fusedActivationFunction"] = self.activation()
        self.finish(name, inputs, output_shape, target, **options)

    def geometry(self, taps):
        padding, size = self.pick([SAME, VALID]), [count + self.between(0, 2) for count in taps]
        output = [window_positions(*axis, 1, 1, padding) for axis in zip(size, taps, strict=True)]
        options = {"padding": padding, "strideH": 1, "strideW": 1}
        return size, output, options | {"dilationHFactor": 1, "dilationWFactor": 1}

    def deep_conv2d(self):
        taps, depth = self.pick([(1, 1), (1, 1), (3, 3), (2, 1)]), self.between(30, 300)
        size, output, options = self.geometry(taps)
        channels = self.between(1, 23)
        shapes = [1, *size, depth], [channels, *taps, depth]
        self.layer("CONV_2D", *shapes, 0, [1, *output, channels], **options)

    def wide_depthwise(self):
        taps = self.pick([(3, 3), (3, 3), (7, 7), (8, 8), (9, 9), (1, 12)])
        channels = self.pick([6, 67, 128, 1500] if taps == (3, 3) else [6, 19])
        size, output, options = self.geometry(taps)
        shapes = [1, *size, channels], [1, *taps, channels]
        options["depthMultiplier"] = 1
        self.layer("DEPTHWISE_CONV_2D", *shapes, 3, [1, *output, channels], **options)

    def long_fully_connected(self):
        rows, depth, channels = self.between(1, 3), self.between(250, 1400), self.between(1, 11)
        self.layer("FULLY_CONNECTED", [rows, depth], [channels, depth], 0, [rows, channels])


EXTREMES = ["deep_conv2d", "wide_depthwise", "long_fully_connected"]


def compare(folder, names, seed, dtype, *flags):
    """Runs one model of independent operators against the tflite-micro package."""
    model = ModelWriter()
    operators = Extremes(model, seed, dtype)
    for name in names:
        getattr(operators, name)()
    path = model.write(folder / "model.tflite")
    expected = run_on_tflite_micro(path, operators.inputs, len(names))
    results = harness.run(path, operators.inputs, *flags, outputs=len(names))
    tolerance = 0 if dtype == "int8" else 1e-4
    for index, (result, wanted) in enumerate(zip(results, expected, strict=True)):
        message = f"operator {index} ({names[index]}) with seed {seed}"
        np.testing.assert_allclose(result, wanted, 0, tolerance, err_msg=message, strict=True)
    return path
