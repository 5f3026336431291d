"""Seeded random operators, each appended to a ModelWriter with inputs of its own."""

import numpy as np
from tflite_models import NONE, RELU, RELU6, RELU_N1_TO_1, SAME, VALID, window_positions

# Below, at and beyond the vector widths, with and without a remainder.
CHANNELS = [1, 2, 3, 4, 5, 8, 8, 12, 16, 16, 17, 24, 32, 40, 64, 70, 130]


class RandomOperators:
    def __init__(self, model, seed, dtype):
        self.model = model
        self.random = np.random.RandomState(seed)
        self.dtype = np.dtype(dtype)
        self.quantized = self.dtype == np.int8
        self.inputs = []

    def pick(self, choices):
        return choices[self.random.randint(len(choices))]

    def between(self, low, high):
        return int(self.random.randint(low, high + 1))

    def values(self, shape):
        if self.quantized:
            return self.random.randint(-128, 128, shape).astype(np.int8)
        return self.random.uniform(-1, 1, shape).astype(np.float32)

    def quantization(self):
        if not self.quantized:
            return None, 0
        scale = float(np.float32(2 ** self.random.uniform(-7, -2)))
        return scale, self.pick([-128, 0, 127, self.between(-60, 60), self.between(-60, 60)])

    def activation(self):
        return self.pick([NONE, NONE, RELU, RELU, RELU6, RELU_N1_TO_1])

    def input(self, shape, quantization):
        self.inputs.append(self.values(shape))
        return self.model.input(shape, self.dtype, *quantization)

    def finish(self, name, inputs, shape, quantization, **options):
        output = self.model.tensor(shape, self.dtype, *quantization)
        self.model.operator(name, inputs, [output], **options)
        self.model.graph.outputs.append(output)

    def window(self, dilated=True):
        """Returns the input's size, the taps, the output's size and the options."""
        padding = self.pick([SAME, VALID])
        pointwise = self.between(0, 4) == 0
        size, taps, output, options = [], [], [], {"padding": padding}
        for axis, most in ("H", 5), ("W", 20):
            count = 1 if pointwise else self.pick([1, 2, 3, 3, 3, 5])
            stride = self.pick([1, 1, 1, 2, 3])
            dilation = self.pick([1, 1, 1, 2, 3]) if dilated else 1
            extent = self.between(1, most) + (padding == VALID) * (count - 1) * dilation
            size.append(extent)
            taps.append(count)
            output.append(window_positions(extent, count, stride, dilation, padding))
            options[f"stride{axis}"] = stride
            if dilated:
                options[f"dilation{axis}Factor"] = dilation
        return size, taps, output, options

    def weighted(self, name, input_shape, filter_shape, axis, output_shape, **options):
        source, target = self.quantization(), self.quantization()
        channels = filter_shape[axis]
        terms = np.prod(filter_shape) // channels
        filters = self.values(filter_shape)
        scales = bias_scales = None
        bias = self.values([channels])
        if self.quantized:
            # Small weights need a ratio near or above 1, which is rescaled differently.
            largest = self.pick([127, 127, 127, 127, 4, 1])
            filters = self.random.randint(-largest, largest + 1, filter_shape).astype(np.int8)
            spread = 2 ** self.random.uniform(-1.5, 1.5, self.pick([1, channels, channels]))
            ratios = spread * 0.7 / (largest * np.sqrt(terms))
            if self.between(0, 3) == 0:
                ratios = 2 ** np.round(np.log2(ratios))  # makes ties common
            scales = (ratios * target[0] / source[0]).astype(np.float32)
            bias_scales = scales * np.float32(source[0])
            bias = self.random.randint(-60 * largest, 60 * largest, channels).astype(np.int32)
        inputs = [self.input(input_shape, source), self.model.constant(filters, scales, axis=axis)]
        if self.between(0, 3) != 0:
            inputs.append(self.model.constant(bias, bias_scales))
        options["fusedActivationFunction"] = self.activation()
        self.finish(name, inputs, output_shape, target, **options)

    def conv2d(self):
        size, taps, output, options = self.window()
        batch, groups = self.pick([1, 1, 2]), self.pick([1, 1, 1, 1, 2, 3])
        depth, channels = self.pick(CHANNELS[:11]), self.pick(CHANNELS[: 17 if groups == 1 else 12])
        shapes = [batch, *size, depth * groups], [channels * groups, *taps, depth]
        self.weighted("CONV_2D", *shapes, 0, [batch, *output, channels * groups], **options)

    def depthwise_conv2d(self):
        size, taps, output, options = self.window()
        batch, multiplier = self.pick([1, 1, 2]), self.pick([1, 1, 1, 1, 2, 5])
        depth = self.pick(CHANNELS if multiplier == 1 else CHANNELS[:6])
        shapes = [batch, *size, depth], [1, *taps, depth * multiplier]
        output_shape = [batch, *output, depth * multiplier]
        options["depthMultiplier"] = multiplier
        self.weighted("DEPTHWISE_CONV_2D", *shapes, 3, output_shape, **options)

    def large_window(self, taps, depth):
        """As `window`, for an image of over 64 KiB, which is staged in bands."""
        padding, stride = self.pick([SAME, SAME, VALID]), self.pick([1, 2]) if taps > 1 else 1
        rows = self.pick([24, 35, 48]) * stride + (padding == VALID) * (taps - 1)
        size = [rows, 80_000 // (rows * depth) + self.between(taps, 9)]
        output = [window_positions(extent, taps, stride, 1, padding) for extent in size]
        return size, output, {"padding": padding, "strideH": stride, "strideW": stride}

    def large_conv2d(self, taps=3):
        batch, depth, channels = self.pick([1, 2]), self.pick([3, 16, 24]), self.pick([24, 32])
        size, output, options = self.large_window(taps, depth)
        shapes = [batch, *size, depth], [channels, taps, taps, depth]
        self.weighted("CONV_2D", *shapes, 0, [batch, *output, channels], **options)

    def large_pointwise_conv2d(self):
        self.large_conv2d(taps=1)

    def large_depthwise_conv2d(self):
        taps, depth = self.pick([3, 5]), self.pick([17, 32, 70])
        size, output, options = self.large_window(taps, depth)
        shapes = [2, *size, depth], [1, taps, taps, depth]
        options["depthMultiplier"] = 1
        self.weighted("DEPTHWISE_CONV_2D", *shapes, 3, [2, *output, depth], **options)

    def fully_connected(self):
        rows = [self.pick([1, 1, 2, 7]) for _ in range(self.between(1, 2))]
        depth, channels = self.pick(CHANNELS), self.pick(CHANNELS)
        keep = self.pick([False, True])
        output_shape = [*(rows if keep else [np.prod(rows)]), channels]
        shapes = [*rows, depth], [channels, depth]
        self.weighted("FULLY_CONNECTED", *shapes, 0, output_shape, keepNumDims=keep)

    def add(self):
        full = [self.between(1, 4) for _ in range(self.between(0, 3))] + [self.pick(CHANNELS)]
        shapes = [full, full]
        for side in 0, 1:
            if self.between(0, 2) == 0:
                kept = full[self.between(0, len(full) - 1) :]
                shapes[side] = [self.pick([extent, extent, 1]) for extent in kept]
        constant = self.pick([None, None, 0, 1])
        sources = [self.quantization(), self.quantization()]
        inputs = [
            self.model.constant(self.values(shapes[side]), *sources[side])
            if side == constant
            else self.input(shapes[side], sources[side])
            for side in (0, 1)
        ]
        target = (None, 0)
        if self.quantized:
            scale = max(sources[0][0], sources[1][0]) * self.pick([1, 2, 0.83, 1.37, 2.9])
            target = (scale, self.quantization()[1])
        shape = np.broadcast_shapes(*shapes)
        self.finish("ADD", inputs, shape, target, fusedActivationFunction=self.activation())

    def average_pool2d(self):
        size, taps, output, options = self.window(dilated=False)
        batch, channels, quantization = self.pick([1, 2]), self.pick(CHANNELS), self.quantization()
        options |= {"filterHeight": taps[0], "filterWidth": taps[1]}
        options["fusedActivationFunction"] = self.activation()
        inputs = [self.input([batch, *size, channels], quantization)]
        self.finish("AVERAGE_POOL_2D", inputs, [batch, *output, channels], quantization, **options)

    def softmax(self):
        shape = [self.between(1, 5) for _ in range(self.between(0, 3))] + [self.pick(CHANNELS)]
        inputs = [self.input(shape, self.quantization())]
        target = (1 / 256, -128) if self.quantized else (None, 0)
        self.finish("SOFTMAX", inputs, shape, target, beta=self.pick([1.0, 1.0, 0.3, 4.0]))

    def reshape(self):
        shape, quantization = [self.between(1, 5) for _ in range(3)], self.quantization()
        flat = [shape[0] * shape[1], shape[2]]
        inputs = [self.input(shape, quantization), self.model.constant(np.array(flat, np.int32))]
        self.finish("RESHAPE", inputs, flat, quantization)


OPERATORS = [
    "conv2d",
    "depthwise_conv2d",
    "fully_connected",
    "add",
    "average_pool2d",
    "softmax",
    "reshape",
]
