"""Exports tiny PyTorch networks, with rows and their outputs: `python generate.py [FOLDER]`.

The `dynamo` exporter needs the package onnxscript.
"""

import sys
from pathlib import Path

import numpy as np
import onnx
import torch
from torch import nn


class Viewed(nn.Module):
    """Flattens by hand and scales its inputs and outputs, as people write it."""

    def __init__(self):
        super().__init__()
        self.hidden, self.last = nn.Linear(4, 3), nn.Linear(3, 1)
        self.register_buffer("mean", torch.randn(4))
        self.register_buffer("spread", torch.rand(4) + 0.5)

    def forward(self, x):
        x = (x.view(x.size(0), -1) - self.mean) / self.spread
        return (self.last(torch.tanh(self.hidden(x))) * 20 + 100).squeeze(1)


def chain(*activations):
    layers = [module for activation in activations for module in (nn.Linear(4, 4), activation)]
    return nn.Sequential(*layers, nn.Linear(4, 2, bias=False))


def networks():
    """Each with the shape of one example."""
    normalised = nn.Sequential(nn.Flatten(), nn.Linear(4, 5), nn.BatchNorm1d(5), nn.ReLU(), nn.Dropout())
    normalised.extend([nn.BatchNorm1d(5), nn.Linear(5, 1), nn.Sigmoid()])
    normalised(torch.randn(20, 2, 2) * 3 + 1)  # moves the running statistics
    return {
        "classes": (nn.Sequential(nn.Linear(4, 5), nn.ReLU(), nn.Linear(5, 3), nn.Softmax(1)), (4,)),
        "built_in": (chain(nn.Sigmoid(), nn.Tanh(), nn.LeakyReLU(), nn.SiLU()), (4,)),
        "others": (chain(nn.GELU(), nn.ELU(), nn.LeakyReLU(0.2), nn.ReLU6(), nn.Softplus(), nn.Mish()), (4,)),
        "normalised": (normalised, (2, 2)),
        "viewed": (Viewed(), (2, 2)),
    }


def export(network, rows, path, exporter):
    if exporter == "dynamo":
        options = {"dynamo": True, "dynamic_shapes": ({0: "rows"},), "verbose": False, "external_data": False}
    else:
        options = {"dynamo": False, "input_names": ["x"], "dynamic_axes": {"x": {0: "rows"}}}
    torch.onnx.export(network, (rows,), path, **options)
    model = onnx.load(path)
    for node in model.graph.node:  # stack traces, which name this computer's folders
        node.ClearField("metadata_props")
    onnx.save(model, path)


def main(folder, exporters=("script", "dynamo")):
    torch.manual_seed(0)
    answers = {}
    for name, (network, shape) in networks().items():
        rows = torch.randn(8, *shape) * 3
        with torch.no_grad():
            for parameter in network.eval().parameters():
                parameter *= 2  # or the deep ones would hardly depend on their inputs
            answers |= {
                f"{name}_X": rows.reshape(8, -1).numpy(),
                f"{name}_h": network(rows).reshape(8, -1).numpy(),
            }
        for exporter in exporters:
            export(network, rows, folder / f"{name}.{exporter}.onnx", exporter)
    np.savez(folder / "answers.npz", **answers)


if __name__ == "__main__":
    main(Path(sys.argv[1]) if sys.argv[1:] else Path(__file__).parent)
