"""PyTorch, with its fused layers and optimisers. It spends about 100 µs on any step, so it skips tiny ones."""

import torch
from torch import nn
from torch.nn import functional

from benchmarks.workloads import DEPTH, HEADS

ACTIVATIONS = {"sigmoid": torch.sigmoid, "tanh": torch.tanh, "relu": torch.relu, "linear": lambda net: net}


def linear(p, source, target, x):
    return functional.linear(x, p[f"{source}->{target}"].flatten(1), p[f"{target}.bias"])


# Each kind of network gives its parameters, and a function from a batch to the outputs' net input.
def layered(workload, p):
    def run(x):
        values = {"x": x}
        for name in workload.names[1:]:
            net = p[f"{name}.bias"]
            for source in (source for source, target in workload.links if target == name):
                net = torch.addmm(net, values[source], p[f"{source}->{name}"].T)
            values[name] = ACTIVATIONS[workload.hidden](net)
        return net

    return p.values(), run


def convolution(workload, p):
    for key in "x->h1", "p1->h2":
        p[key] = nn.Parameter(p[key].detach().permute(0, 3, 1, 2))  # which leaves the channels last in memory

    def run(x):
        h = x.view(len(x), workload.steps, workload.steps, -1).permute(0, 3, 1, 2)
        for source, layer in ("x", "h1"), ("p1", "h2"):
            net = functional.conv2d(h, p[f"{source}->{layer}"], p[f"{layer}.bias"])
            h = functional.max_pool2d(ACTIVATIONS[workload.hidden](net), 2)
        return linear(p, "p2", "y", h.permute(0, 2, 3, 1).flatten(1))

    return p.values(), run


def embedding(workload, p):
    def run(x):
        h = linear(p, "e", "h", functional.embedding(x, p["x->e"], sparse=workload.method == "sgd").flatten(1))
        return linear(p, "h", "y", ACTIVATIONS[workload.hidden](h))

    return p.values(), run


def recurrent(workload, p):
    """PyTorch has two biases for a gate. Where they only add, the second stays at 0, so that the steps are the same."""
    is_lstm = workload.kind == "lstm"
    cell = (nn.LSTM if is_lstm else nn.GRU)(*workload.sizes[:2], batch_first=True)
    inward, within = ("ifgo", "ifgo") if is_lstm else (["reset", "update", last] for last in ("given", "recalled"))
    cell.weight_ih_l0.data = torch.cat([p[f"x->h.{gate}"].data for gate in inward])
    cell.weight_hh_l0.data = torch.cat([p[f"h->h.{gate}"].data for gate in within])
    cell.bias_ih_l0.data = torch.cat([p[f"h.{gate}.bias"].data for gate in inward])
    is_own = torch.tensor([gate not in inward for gate in within]).repeat_interleave(workload.sizes[1])
    cell.bias_hh_l0.data = torch.cat([p[f"h.{gate}.bias"].data for gate in within]) * is_own
    cell.bias_hh_l0.register_hook(lambda gradient: gradient * is_own)
    return [*cell.parameters(), p["h->y"], p["y.bias"]], lambda x: linear(p, "h", "y", cell(x)[0])


def transformer(workload, p):
    layers, source = nn.ModuleList(), "placed"
    for n in range(DEPTH):
        use, name = f"h.{n}", f"h.{n}" if n < DEPTH - 1 else "h"
        layers.append(
            layer := nn.TransformerEncoderLayer(workload.sizes[1], HEADS, workload.sizes[2], 0, batch_first=True)
        )
        parts = [f"{use}.attend.{part}" for part in ("query", "key", "value")]
        layer.self_attn.in_proj_weight.data = torch.cat([p[f"{source}->{part}"].data.flatten(1) for part in parts])
        layer.self_attn.in_proj_bias.data = torch.cat([p[f"{part}.bias"].data for part in parts])
        links = ("attend.mixed", "attend"), ("middle", "inner"), ("inner", "change")
        for module, (a, b) in zip((layer.self_attn.out_proj, layer.linear1, layer.linear2), links, strict=True):
            module.weight.data, module.bias.data = p[f"{use}.{a}->{use}.{b}"].data.flatten(1), p[f"{use}.{b}.bias"].data
        for module, owner in (layer.norm1, f"{use}.middle"), (layer.norm2, name):
            module.weight.data, module.bias.data = (p[f"{owner}.learn{k}"].data.ravel() for k in (0, 1))
        source = name
    later = nn.Transformer.generate_square_subsequent_mask(workload.steps)

    def run(x):
        h = functional.embedding(x, p["x->e"]) + p["placed.learn0"]
        for layer in layers:
            h = layer(h, later, is_causal=True)
        return linear(p, "h", "y", h)

    return [*layers.parameters(), *(p[key] for key in ("x->e", "placed.learn0", "h->y", "y.bias"))], run


NETWORKS = {network.__name__: network for network in (layered, convolution, embedding, transformer)}
NETWORKS |= {"skips": layered, "lstm": recurrent, "gru": recurrent}


def loss(workload, net, y):
    """Summed over a row's units and positions, and averaged over rows and time steps."""
    if workload.kind == "transformer":
        return functional.cross_entropy(net.flatten(0, 1), y.ravel(), reduction="sum") / len(y)
    net, y = net.flatten(0, -2), y.flatten(0, -2)
    if workload.output == "softmax":
        return functional.cross_entropy(net, y)
    return functional.mse_loss(ACTIVATIONS[workload.output](net), y, reduction="sum") / (2 * len(y))


def runner(workload):
    if workload.kind not in NETWORKS or (NETWORKS[workload.kind] is layered and workload.batch < 32):
        return None
    inputs, targets = map(torch.from_numpy, workload.data)
    kind = {"sgd": torch.optim.SGD, "adam": torch.optim.Adam, "rprop": torch.optim.Rprop}[workload.method]
    can_fuse = workload.method != "rprop" and (workload.kind, workload.method) != ("embedding", "sgd")

    def train(epochs):
        start = {key: nn.Parameter(torch.tensor(value)) for key, value in workload.start.items()}
        parameters, run = NETWORKS[workload.kind](workload, start)
        optimiser = kind(parameters, lr=workload.rate, **{"fused" if can_fuse else "foreach": True})
        for _ in range(epochs):
            for x, y in zip(inputs.split(workload.batch), targets.split(workload.batch), strict=True):
                optimiser.zero_grad()
                loss(workload, run(x), y).backward()
                optimiser.step()
        last = ACTIVATIONS.get(workload.output, lambda net: net.softmax(-1))
        return lambda: last(run(inputs)).detach()

    return train
