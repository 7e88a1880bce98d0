"""PyTorch, with its fused optimisers. It spends about 100 µs on any step, so it is tried only on large batches."""

import torch

ACTIVATIONS = {"sigmoid": torch.sigmoid, "tanh": torch.tanh, "relu": torch.relu, "linear": lambda net: net}


def runner(workload):
    if workload.kind not in ("layered", "skips") or workload.batch < 32:
        return None
    inputs, targets = map(torch.from_numpy, workload.data)

    def output_net(p, x):
        values = {"x": x}
        for name in workload.names[1:]:
            net = p[name]
            for source in (source for source, target in workload.links if target == name):
                net = torch.addmm(net, values[source], p[f"{source}-{name}"].T)
            values[name] = ACTIVATIONS[workload.hidden](net)
        return net

    def train(epochs):
        p = {key: torch.tensor(value, requires_grad=True) for key, value in workload.start.items()}
        kind = {"sgd": torch.optim.SGD, "adam": torch.optim.Adam, "rprop": torch.optim.Rprop}[workload.method]
        optimiser = kind(p.values(), lr=workload.rate, **{"foreach" if workload.method == "rprop" else "fused": True})
        for _ in range(epochs):
            for x, y in zip(inputs.split(workload.batch), targets.split(workload.batch), strict=True):
                optimiser.zero_grad()
                net = output_net(p, x)
                if workload.output == "softmax":
                    torch.nn.functional.cross_entropy(net, y).backward()
                else:
                    (((ACTIVATIONS[workload.output](net) - y) ** 2).sum() / (2 * len(x))).backward()
                optimiser.step()
        last = ACTIVATIONS.get(workload.output, lambda net: net.softmax(-1))
        return lambda: last(output_net(p, inputs)).detach()

    return train
