"""Trains a small Keras model on TensorFlow's CPU allocator, and prints what it holds at the end.

Usage: train_keras.py fit|tape|mixed|recompute|mirrored|raw [adam|momentum]
"""

import json
import os
import sys

import keras
import numpy as np
import tensorflow as tf

mode, optimizer_name = (*sys.argv[1:], "adam")[:2]
strategy = tf.distribute.get_strategy()
if mode == "mixed":
    keras.mixed_precision.set_global_policy("mixed_float16")
if mode == "mirrored":
    cpu = tf.config.list_physical_devices("CPU")[0]
    tf.config.set_logical_device_configuration(cpu, [tf.config.LogicalDeviceConfiguration()] * 2)
    strategy = tf.distribute.MirroredStrategy(["CPU:0", "CPU:1"])

with strategy.scope():
    hidden = keras.Sequential([keras.layers.Dense(width, "relu") for width in (512, 384)])
    head = keras.layers.Dense(16, dtype="float32")
    model = keras.Sequential([keras.Input((256,)), hidden, head])
    adam = optimizer_name == "adam"
    optimizer = keras.optimizers.Adam() if adam else keras.optimizers.SGD(momentum=0.9)
    model.compile(optimizer, "mse")

inputs, targets = np.ones((96 * 4, 256), "float32"), np.ones((96 * 4, 16), "float32")
weights = model.weights
if mode == "raw":
    weights = [tf.Variable(tf.random.normal(shape)) for shape in ((256, 200), (200, 16))]
    for batch in np.split(inputs, 4):
        with tf.GradientTape() as tape:
            loss = tf.reduce_mean(tf.square(batch @ weights[0] @ weights[1]))
        optimizer.apply(tape.gradient(loss, weights), weights)
elif mode in ("tape", "recompute"):
    block = tf.recompute_grad(hidden) if mode == "recompute" else hidden
    for batch, wanted in zip(np.split(inputs, 4), np.split(targets, 4)):
        with tf.GradientTape() as tape:
            loss = tf.reduce_mean(tf.square(head(block(tf.constant(batch))) - wanted))
        optimizer.apply(tape.gradient(loss, model.trainable_weights), model.trainable_weights)
else:
    model.fit(inputs, targets, batch_size=96, verbose=0)


def addresses(variables):
    """Scalars are left out: they are counters and rates, and neither weights nor slots."""
    values = [v.value if isinstance(v, keras.Variable) else v for v in variables if len(v.shape)]
    copies = [copy for value in values for copy in strategy.experimental_local_results(value)]
    return [np.from_dlpack(tf.convert_to_tensor(copy)).ctypes.data for copy in copies]


# The usual allocator keeps counts only under oneDNN, which depends on the processor.
has_counts = "TF_CPU_ALLOCATOR_USE_BFC" in os.environ
peak = tf.config.experimental.get_memory_info("CPU:0")["peak"] if has_counts else None
held = {"parameter": addresses(weights), "optimizer": addresses(model.optimizer.variables)}
print(json.dumps({"peak": peak, "held": held}))
