"""Trains a small Keras model on the GPU, and prints TensorFlow's own figures.

Usage: keras_job.py mlp|resnet|transformer fit|function|tape [OPTION...]
Options: xla, mixed, recompute, unrolled, evaluate, predict, leak, huge
"""

import json
import sys

import keras
import numpy as np
import tensorflow as tf
from keras import layers

kind, loop, *options = sys.argv[1:]
STEPS = 12 if "leak" in options else 4
BATCH = 2048 if "huge" in options else 32
if "mixed" in options:
    keras.mixed_precision.set_global_policy("mixed_float16")


class Block(layers.Layer):
    def call(self, x):
        return tf.recompute_grad(self.work)(x) if "recompute" in options else self.work(x)

    def compute_output_shape(self, shape):
        return shape


class Residual(Block):
    def build(self, shape):
        self.convolutions = [layers.Conv2D(16, 3, padding="same") for _ in range(2)]
        self.norms = [layers.BatchNormalization() for _ in range(2)]
        for layer in self.convolutions + self.norms:
            layer.build(shape)

    def work(self, x):
        y = x
        for convolution, norm in zip(self.convolutions, self.norms):
            y = tf.nn.relu(norm(convolution(y), training=True))
        return x + y


class Encoder(Block):
    def build(self, shape):
        self.attention, self.norm = layers.MultiHeadAttention(4, 16), layers.LayerNormalization()
        self.up, self.down = layers.Dense(256, "gelu"), layers.Dense(64)
        self.attention.build(shape, shape)
        self.norm.build(shape)
        self.up.build(shape)
        self.down.build((*shape[:-1], 256))

    def work(self, x):
        x = self.norm(x + self.attention(x, x))
        return x + self.down(self.up(x))


if kind == "resnet":
    sample = np.ones((32, 32, 3), "float32")
    body = [layers.Conv2D(16, 3, name="stem"), layers.MaxPooling2D(strides=1)]
    body += [Residual(name=f"block_{i}") for i in range(3)] + [layers.GlobalAveragePooling2D()]
elif kind == "transformer":
    sample = np.ones(128, "int32")
    body = [layers.Embedding(1000, 64, name="stem")]
    body += [Encoder(name=f"block_{i}") for i in range(3)] + [layers.GlobalAveragePooling1D()]
else:
    sample = np.ones(256, "float32")
    body = [layers.Dense(1024, "relu", name="stem"), layers.Dense(1024, "relu", name="block_1")]
head = layers.Dense(10, dtype="float32", name="head")
model = keras.Sequential([keras.Input(sample.shape, dtype=sample.dtype), *body, head], name="net")
unrolled = 2 if "unrolled" in options else 1
model.compile("adam", "mse", jit_compile="xla" in options, steps_per_execution=unrolled)
inputs, targets = np.stack([sample] * BATCH), np.ones((BATCH, 10), "float32")
batches = tf.data.Dataset.from_tensors((inputs, targets)).repeat(STEPS)


def step(x, y):
    with tf.GradientTape() as tape:
        predictions = model(x, training=True)
        loss = tf.reduce_mean(tf.square(predictions - y))
    gradients = tape.gradient(loss, model.trainable_weights)
    model.optimizer.apply(gradients, model.trainable_weights)
    return model.get_layer("stem")(x) if "leak" in options else loss


kept = []
if "predict" in options:
    model.predict(batches, verbose=0)
elif loop == "fit":
    validation = batches.take(2) if "evaluate" in options else None
    model.fit(batches, validation_data=validation, shuffle=False, verbose=0)
else:
    run = step if loop == "tape" else tf.function(step, jit_compile="xla" in options)
    for x, y in batches:
        result = run(x, y)
        kept += [result] if "leak" in options else []


def size(variables):
    """Scalars are left out: they are counters and rates, and neither weights nor slots."""
    return sum(int(np.prod(v.shape)) * np.dtype(v.dtype).itemsize for v in variables if v.shape)


print(
    json.dumps(
        {
            "peak": tf.config.experimental.get_memory_info("GPU:0")["peak"],
            "parameter": size(model.weights),
            "gradient": size(model.trainable_weights),
            "optimizer": size(model.optimizer.variables),
            "steps": STEPS,
        }
    )
)
