"""Writes the `.onnx` files beside it with the real exporters: `python make.py torch`, `sklearn` or `keras`.

They need `torch onnxscript`, `skl2onnx`, and `keras tensorflow tf2onnx` in turn.
Each file records its exporter's version.
"""

import sys
from pathlib import Path

import numpy as np
import onnx

HERE = Path(__file__).parent


def save(model, name):
    """Without the exporter's stack traces, which name the machine's own paths."""
    for part in model, model.graph, *model.graph.node, *model.graph.value_info, *model.graph.initializer:
        part.ClearField("metadata_props")
        part.ClearField("doc_string")
    onnx.save(model, HERE / f"{name}.onnx")


def from_torch():
    import io

    import torch
    from torch import nn
    from torch.nn import functional

    class Net(nn.Module):
        def __init__(self, run, **parts):
            super().__init__()
            self.run = run
            for name, part in parts.items():
                self.add_module(name, part)

        def forward(self, x):
            return self.run(self, x)

    class TwoWay(nn.Module):
        def __init__(self):
            super().__init__()
            self.left, self.right, self.kind, self.amount = (nn.Linear(*n) for n in [(3, 4), (2, 4), (8, 3), (4, 1)])

        def forward(self, position, speed):
            a, b = torch.tanh(self.left(position)), functional.leaky_relu(self.right(speed), 0.2)
            return self.amount(a * b), functional.log_softmax(self.kind(torch.cat([a, b], 1)), 1)

    torch.manual_seed(0)
    chain = nn.Sequential
    activations = nn.GELU, nn.SiLU, nn.ELU, nn.SELU, nn.Softplus, nn.ReLU6, nn.Hardswish, nn.Mish, nn.PReLU, nn.Sigmoid
    models = {
        "mlp": (chain(nn.Linear(8, 16), nn.ReLU(), nn.Dropout(), nn.Linear(16, 4), nn.Softmax(1)), [8]),
        "activations": (chain(*(part for each in activations for part in (nn.Linear(4, 4), each()))), [4]),
        "norms": (chain(nn.Linear(5, 6), nn.BatchNorm1d(6), nn.ReLU(), nn.Linear(6, 6), nn.LayerNorm(6)), [5]),
        "cnn": (
            Net(
                lambda m, x: m.fc(torch.flatten(m.features(x), 1)),
                features=chain(
                    *(nn.Conv2d(1, 3, 3, padding=1), nn.BatchNorm2d(3), nn.ReLU(), nn.MaxPool2d(2)),
                    *(nn.Conv2d(3, 4, 2), nn.Tanh(), nn.AvgPool2d(2, 1)),
                ),
                fc=nn.Linear(16, 3),
            ),
            [1, 8, 8],
        ),
        "resnet": (
            Net(
                lambda m, x: m.fc(m.pool((y := m.stem(x)) + m.body(y)).view(x.size(0), -1)),
                stem=chain(nn.Conv2d(3, 4, 3, 2, 1), nn.ReLU(), nn.MaxPool2d(3, 2, 1)),
                body=chain(nn.Conv2d(4, 4, 3, padding=1, groups=4), nn.ReLU6(), nn.BatchNorm2d(4), nn.Conv2d(4, 4, 1)),
                pool=nn.AdaptiveAvgPool2d(1),
                fc=nn.Linear(4, 2),
            ),
            [3, 10, 9],
        ),
        "conv1d": (
            Net(
                lambda m, x: m.second(torch.relu(m.first(functional.pad(x, (4, 0))))),
                first=nn.Conv1d(2, 4, 3, dilation=2),
                second=nn.Conv1d(4, 3, 3, stride=2),
            ),
            [2, 9],
        ),
        "two_way": (TwoWay(), [3], [2]),
        "lstm": (
            Net(lambda m, x: m.fc(m.rnn(x)[0][:, -1]), rnn=nn.LSTM(3, 4, 2, batch_first=True), fc=nn.Linear(4, 2)),
            [5, 3],
        ),
        "gru": (
            Net(lambda m, x: m.fc(m.rnn(x)[1][-1]), rnn=nn.GRU(3, 4, batch_first=True), fc=nn.Linear(4, 2)),
            [5, 3],
        ),
        "bilstm": (
            Net(
                lambda m, x: m.fc(m.rnn(x)[0]),
                rnn=nn.LSTM(3, 4, batch_first=True, bidirectional=True),
                fc=nn.Linear(8, 2),
            ),
            [5, 3],
        ),
        "bigru": (
            Net(
                lambda m, x: m.fc(torch.cat([(h := m.rnn(x)[1])[0], h[1]], 1)),
                rnn=nn.GRU(3, 4, batch_first=True, bidirectional=True),
                fc=nn.Linear(8, 2),
            ),
            [5, 3],
        ),
        "embedding": (
            Net(lambda m, x: m.fc(m.embed(x).mean(1)), embed=nn.Embedding(10, 4), fc=nn.Linear(4, 2)),
            [6],
        ),
        "transformer": (chain(nn.TransformerEncoderLayer(4, 2, 6, batch_first=True)), [3, 4]),
    }
    for name, (model, *shapes) in models.items():
        inputs = tuple(torch.randint(10, (2, *s)) if name == "embedding" else torch.randn(2, *s) for s in shapes)
        for part in model.modules():  # statistics and gains that are not 0 and 1
            if isinstance(part, nn.BatchNorm1d | nn.BatchNorm2d | nn.LayerNorm):
                for values in part.state_dict().values():
                    values.copy_(values + torch.rand(values.shape) - 0.5)
        model.eval()
        names = ["position", "speed"] if name == "two_way" else ["x"]
        axes = {each: {0: "batch"} for each in names}
        torch.onnx.export(model, inputs, old := io.BytesIO(), dynamo=False, input_names=names, dynamic_axes=axes)
        save(onnx.load_from_string(old.getvalue()), f"torchscript_{name}")
        save(torch.onnx.export(model, inputs, input_names=names, verbose=False).model_proto, f"dynamo_{name}")


def from_sklearn():
    from skl2onnx import to_onnx
    from sklearn.decomposition import PCA
    from sklearn.impute import SimpleImputer
    from sklearn.linear_model import LogisticRegression, Ridge
    from sklearn.neural_network import MLPClassifier, MLPRegressor
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import MinMaxScaler, StandardScaler
    from sklearn.tree import DecisionTreeClassifier

    x = np.random.default_rng(0).normal(1, 2, (90, 4)).astype(np.float32)
    kind = np.array(["low", "middle", "high"])[np.digitize(x[:, 0] + x[:, 1], [1, 3])]
    models = {
        "mlp_classifier": (make_pipeline(StandardScaler(), MLPClassifier([6], random_state=0)), kind),
        "mlp_binary": (MLPClassifier([5, 3], activation="tanh", random_state=0), (x[:, 2] > 1).astype(int)),
        "mlp_regressor": (make_pipeline(MinMaxScaler(), MLPRegressor(hidden_layer_sizes=[6], random_state=0)), x[:, 3]),
        "logistic": (make_pipeline(SimpleImputer(), StandardScaler(), LogisticRegression()), kind),
        "logistic_binary": (LogisticRegression(), (x[:, 2] > 1).astype(int)),
        "ridge": (make_pipeline(PCA(3), Ridge()), x[:, :2]),
        "tree": (DecisionTreeClassifier(max_depth=1), kind),
    }
    for name, (model, y) in models.items():
        save(to_onnx(model.fit(x, y), x[:1]), f"sklearn_{name}")


def from_keras():
    import tempfile

    import keras
    from keras import layers

    keras.utils.set_random_seed(0)
    models = {
        "mlp": ([6], layers.Dense(5, "relu"), layers.BatchNormalization(), layers.LayerNormalization()),
        "cnn": (
            [8, 8, 2],
            *(layers.Conv2D(3, 3, 2, "same", activation="relu"), layers.MaxPooling2D()),
            *(layers.SeparableConv2D(4, 2, padding="same"), layers.Flatten()),
        ),
        "conv1d": ([10, 2], layers.Conv1D(3, 3, padding="causal", activation="elu"), layers.GlobalMaxPooling1D()),
        "lstm": ([5, 3], layers.LSTM(4)),
        "gru": ([5, 3], layers.GRU(4)),
        "bilstm": ([5, 3], layers.Bidirectional(layers.LSTM(2))),
        "bigru": ([5, 3], layers.Bidirectional(layers.GRU(2))),
    }
    for name, (shape, *parts) in models.items():
        model = keras.Sequential([keras.Input(shape), *parts, layers.Dense(3, "softmax")], name=name)
        model(np.zeros([1, *shape]))
        model.set_weights([each + keras.random.uniform(each.shape, 0, 0.2) for each in model.get_weights()])
        with tempfile.TemporaryDirectory() as folder:
            model.export(f"{folder}/model.onnx", format="onnx")
            save(onnx.load(f"{folder}/model.onnx"), f"keras_{name}")


if __name__ == "__main__":
    {"torch": from_torch, "sklearn": from_sklearn, "keras": from_keras}[sys.argv[1]]()
