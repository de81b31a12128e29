"""The same work in JAX, PyTorch and scikit-learn. Each function returns the call to be timed.

Peers are spared what they can be: their rows are already converted, and JAX's shuffles are drawn beforehand.
"""

import warnings
from itertools import pairwise

import numpy as np

RATE, BETA1, BETA2, EPSILON = 1e-3, 0.9, 0.999, 1e-8


def jax_training(workload, X, y):
    import jax
    import jax.numpy as jnp

    activation, random = getattr(jax.nn, workload.hidden), np.random.default_rng(0)

    def start():
        return [
            (
                jnp.asarray(random.normal(0, fan_in**-0.5, (fan_in, units)), jnp.float32),
                jnp.zeros(units, jnp.float32),
            )
            for fan_in, units in pairwise(workload.sizes)
        ]

    targets = y if workload.squared else np.eye(workload.sizes[-1], dtype=np.float32)[y]
    whole = workload.batch >= workload.rows

    def loss(layers, a, wanted):
        for weights, biases in layers[:-1]:
            a = activation(a @ weights + biases)
        z = a @ layers[-1][0] + layers[-1][1]
        return (((z - wanted) ** 2 / 2) if workload.squared else -wanted * jax.nn.log_softmax(z)).sum() / len(
            z
        )

    def train(layers, X, Y, batches):
        def step(state, rows):
            layers, means, squares, time = state
            gradient = jax.grad(loss)(layers, *((X, Y) if whole else (X[rows], Y[rows])))
            means = jax.tree.map(lambda m, g: BETA1 * m + (1 - BETA1) * g, means, gradient)
            squares = jax.tree.map(lambda v, g: BETA2 * v + (1 - BETA2) * g * g, squares, gradient)
            rate = RATE * jnp.sqrt(1 - BETA2**time) / (1 - BETA1**time)
            layers = jax.tree.map(
                lambda w, m, v: w - rate * m / (jnp.sqrt(v) + EPSILON), layers, means, squares
            )
            return (layers, means, squares, time + 1), None

        zeros = jax.tree.map(jnp.zeros_like, layers)
        return jax.lax.scan(step, (layers, zeros, zeros, jnp.float32(1)), batches)[0][0]

    def batches():
        orders = [np.zeros(1) if whole else random.permutation(workload.rows) for _ in range(workload.epochs)]
        return np.reshape(orders, (-1, 1 if whole else workload.batch)).astype(np.int32)

    if workload.members > 1:  # each has its own weights and shuffles
        compiled = jax.jit(jax.vmap(train, (0, None, None, 0)))
        own = [(start(), batches()) for _ in range(workload.members)]
        layers, rows = jax.tree.map(lambda *parts: jnp.stack(parts), *own)
    else:
        compiled, layers, rows = jax.jit(train), start(), jnp.asarray(batches())
    arguments = layers, jnp.asarray(X), jnp.asarray(targets), rows
    return lambda: jax.block_until_ready(compiled(*arguments))


def torch_training(workload, X, y):
    import torch

    activation = {"relu": torch.nn.ReLU, "tanh": torch.nn.Tanh, "sigmoid": torch.nn.Sigmoid}[workload.hidden]
    loss = torch.nn.functional.mse_loss if workload.squared else torch.nn.functional.cross_entropy
    X, y = torch.from_numpy(X), torch.from_numpy(y)

    def train():
        parts = [
            part for sizes in pairwise(workload.sizes) for part in (torch.nn.Linear(*sizes), activation())
        ]
        network = torch.nn.Sequential(*parts[:-1])
        optimizer = torch.optim.Adam(network.parameters(), RATE, fused=True)
        for _ in range(workload.epochs):
            for rows in (
                torch.randperm(len(X)).split(workload.batch) if workload.batch < len(X) else [slice(None)]
            ):
                optimizer.zero_grad()
                loss(network(X[rows]), y[rows]).backward()
                optimizer.step()

    return train


def sklearn_training(workload, X, y):
    from sklearn.neural_network import MLPClassifier, MLPRegressor

    estimator = (MLPRegressor if workload.squared else MLPClassifier)(
        workload.sizes[1:-1],
        activation={"sigmoid": "logistic"}.get(workload.hidden, workload.hidden),
        alpha=0,
        batch_size=workload.batch,
        max_iter=workload.epochs,
        n_iter_no_change=workload.epochs,
        shuffle=workload.batch < workload.rows,
        random_state=0,
    )
    return lambda: fit_quietly(estimator, X, y)


def fit_quietly(estimator, X, y):
    with warnings.catch_warnings(action="ignore"):  # that the epoch limit was reached
        return estimator.fit(X, y)


def course_cost(array, thetas, X, Y, penalty):
    """Exercise 4's cost and gradient as a student vectorises them; `array` is numpy or jax.numpy."""
    (theta1, theta2), m = thetas, len(X)
    a2 = 1 / (1 + array.exp(-(X @ theta1[:, 1:].T + theta1[:, 0])))
    h = 1 / (1 + array.exp(-(a2 @ theta2[:, 1:].T + theta2[:, 0])))
    squares = (theta1[:, 1:] ** 2).sum() + (theta2[:, 1:] ** 2).sum()
    cost = -array.log(array.where(Y == 1, h, 1 - h)).sum() / m + penalty / (2 * m) * squares
    delta3 = h - Y
    delta2 = delta3 @ theta2[:, 1:] * a2 * (1 - a2)
    return cost, [
        array.column_stack([delta.sum(axis=0), delta.T @ a + penalty * theta[:, 1:]]) / m
        for delta, a, theta in ((delta2, X, theta1), (delta3, a2, theta2))
    ]


def torch_gradcheck(thetas, X, Y, penalty):
    import torch

    X, Y = torch.from_numpy(X), torch.from_numpy(Y)
    parts = [
        torch.tensor(part, requires_grad=True) for theta in thetas for part in (theta[:, 1:], theta[:, 0])
    ]
    linear, entropy = torch.nn.functional.linear, torch.nn.functional.binary_cross_entropy_with_logits

    def cost(weights1, biases1, weights2, biases2):
        z = linear(linear(X, weights1, biases1).sigmoid(), weights2, biases2)
        squares = weights1.square().sum() + weights2.square().sum()
        return (entropy(z, Y, reduction="sum") + penalty / 2 * squares) / len(X)

    return lambda: torch.autograd.gradcheck(cost, parts, eps=1e-4)


XOR_SCRIPT = """
from sklearn.neural_network import MLPClassifier
X, y = [[0, 0], [0, 1], [1, 0], [1, 1]], [0, 1, 1, 0]
print(MLPClassifier((4,), solver="lbfgs", random_state=0).fit(X, y).predict(X))
"""


def onnx_layers(thetas):
    """Gemm, Relu and Softmax, with none of the scaling and input checks that `model.outputs` does."""
    from onnx import TensorProto, helper, numpy_helper

    nodes, constants, signal = [], [], "x"
    for number, theta in enumerate(thetas, 1):
        weights, biases, z, a = (f"{name}{number}" for name in "wbza")
        constants += (
            numpy_helper.from_array(theta[:, 1:].T.copy(), weights),
            numpy_helper.from_array(theta[:, 0].copy(), biases),
        )
        activation = "Softmax" if number == len(thetas) else "Relu"
        nodes += (
            helper.make_node("Gemm", [signal, weights, biases], [z]),
            helper.make_node(activation, [z], [a]),
        )
        signal = a
    ends = [
        [helper.make_tensor_value_info(name, TensorProto.FLOAT, [None, width])]
        for name, width in (("x", thetas[0].shape[1] - 1), (signal, len(thetas[-1])))
    ]
    graph = helper.make_graph(nodes, "layers", *ends, constants)
    return helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 17)])
