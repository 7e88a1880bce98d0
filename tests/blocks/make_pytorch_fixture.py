"""Writes pytorch.npz: PyTorch's weights, outputs and gradients for the modules that the library's blocks match.

Run it with PyTorch installed: `python tests/blocks/make_pytorch_fixture.py`.
"""

from pathlib import Path

import numpy as np
import torch
from torch import nn

STEPS, WIDTH, HEADS, SIZE = 5, 6, 2, 4
LATER = torch.ones(STEPS, STEPS, dtype=torch.bool).triu(1)


def encoder_layer():
    return nn.TransformerEncoderLayer(WIDTH, HEADS, SIZE, dropout=0, batch_first=True)


def attention():
    return nn.MultiheadAttention(WIDTH, HEADS, batch_first=True)


CASES = {
    "lstm": (lambda: nn.LSTM(WIDTH, SIZE, batch_first=True), lambda module, x: module(x)[0]),
    "gru": (lambda: nn.GRU(WIDTH, SIZE, batch_first=True), lambda module, x: module(x)[0]),
    "layer_norm": (lambda: nn.LayerNorm(WIDTH), lambda module, x: module(x)),
    "attention": (attention, lambda module, x: module(x, x, x)[0]),
    "causal_attention": (attention, lambda module, x: module(x, x, x, attn_mask=LATER)[0]),
    "transformer": (encoder_layer, lambda module, x: module(x)),
    "causal_transformer": (encoder_layer, lambda module, x: module(x, LATER)),
}

if __name__ == "__main__":
    torch.manual_seed(0)
    found = {"x": (x := torch.randn(3, STEPS, WIDTH))}
    for case, (make, run) in CASES.items():
        module = make()
        for parameter in module.parameters():  # biases and gains start too plainly to show a mistake
            nn.init.normal_(parameter, std=0.5)
        y = run(module, x)
        target = torch.randn(y.shape)
        (0.5 * ((y - target) ** 2).sum()).backward()
        found |= {f"{case}/y": y, f"{case}/target": target}
        for name, parameter in module.named_parameters():
            found |= {f"{case}/value/{name}": parameter, f"{case}/gradient/{name}": parameter.grad}
    np.savez_compressed(Path(__file__).with_name("pytorch.npz"), **{k: v.detach().numpy() for k, v in found.items()})
