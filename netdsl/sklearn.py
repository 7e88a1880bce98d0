"""Any network as a scikit-learn estimator."""

from __future__ import annotations

from numbers import Integral
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from netdsl.api import Model
from netdsl.data.encoding.interface import unit_names
from netdsl.errors import Error, SpecError
from netdsl.graph.steps import Data, data_steps
from netdsl.model import settings
from netdsl.reading.cells import Cells
from netdsl.reading.layout import distinct_names
from netdsl.reading.table import Table, pattern_names

try:
    from sklearn.base import BaseEstimator, ClassifierMixin, MultiOutputMixin, RegressorMixin
    from sklearn.utils import check_random_state
    from sklearn.utils.multiclass import check_classification_targets
    from sklearn.utils.validation import check_is_fitted, validate_data
except ImportError as fault:
    raise ImportError("`netdsl.sklearn` needs scikit-learn: `pip install 'netdsl[sklearn]'`") from fault

__all__ = ["NetClassifier", "NetRegressor"]

DEFAULT = "let width = 32\nnetwork net = _-width-_: hidden=tanh\n"
_FLOATS = [np.float64, np.float32]


def _merged(held: Any, values: dict[str, Any]) -> Any:
    """scikit-learn wants arguments kept as they are, however wrong, until `fit`."""
    return (held or {}) | values if values and isinstance(held, dict | None) else held


class _Net(BaseEstimator):  # type: ignore[misc]
    def __init__(
        self,
        spec: Any = DEFAULT,
        *,
        set: dict[str, Any] | None = None,
        random_state: Any = 0,
        precision: str = "float64",
        engine: str = "native",
        **values: Any,
    ) -> None:
        self.spec = spec
        self.set = _merged(set, values)
        self.random_state = random_state
        self.precision = precision
        self.engine = engine

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        own: dict[str, Any] = super().get_params(deep=False)
        return self.set | own if deep and isinstance(self.set, dict) else own

    def set_params(self, **params: Any) -> Self:
        """A name that is not an argument of the constructor is that of a `let` or of an option."""
        own = self.get_params(deep=False)
        super().set_params(**{name: value for name, value in params.items() if name in own})
        self.set = _merged(self.set, {name: value for name, value in params.items() if name not in own})
        return self

    def _fit(self, X: NDArray[Any], Y: NDArray[Any], task: str) -> None:
        """As a table, so that `model_` keeps its scaling wherever it is saved or exported."""
        columns = [Cells(np.array(column, float)) for column in (*X.T, *Y.T)]
        names, width = self._column_names(X.shape[1], Y.shape[1]), X.shape[1]
        implied = {"inputs": names[:width], "target": names[width:], "task": task, "split": "none"}
        table = Table("X", dict(zip(names, columns, strict=True)), defaults=implied)
        if not isinstance(self.set, dict | None):
            raise FitError(f"`set` cannot be {self.set!r}", help='give a dict, such as `{"width": 8}`')
        values = self.set or {}
        seed = self.random_state
        seed = seed if isinstance(seed, Integral) else check_random_state(seed).randint(2**31)
        try:
            network = settings.configured(self.spec, values)
            if network.columns:
                remedy = "give the spec that it was trained from, or open it with `netdsl.load`"
                raise SpecError("this network already has the encoding of a table", help=remedy)
            # What the spec says of its own data does not hold for these arrays, apart from how to scale them.
            stated = next((step.options for step in data_steps(network.steps)), {})
            kept = {name: value for name, value in stated.items() if name in values or name in ("scale", "levels")}
            network.steps = [Data(options=kept), *(step for step in network.steps if not isinstance(step, Data))]
            model = Model(network, int(seed), self.precision, self.engine)
            history = model.fit(table)
        except Error as fault:
            raise FitError(fault.message, fault.span, fault.help) from None
        self.model_, self.loss_curve_, self.n_iter_ = model, history.loss, history.epochs

    def _column_names(self, inputs: int, targets: int) -> list[str]:
        """A data frame's names stay, so that `model_` finds its columns by name in any later table."""
        if not hasattr(self, "feature_names_in_"):
            return pattern_names(inputs, targets)
        names, target = distinct_names(list(self.feature_names_in_)), "y"
        while set(unit_names(target, targets)) & set(names):
            target += "'"
        return [*names, *unit_names(target, targets)]

    def _outputs(self, X: Any) -> NDArray[Any]:
        check_is_fitted(self, "model_")
        return np.asarray(self.model_.predict(validate_data(self, X, reset=False, dtype=_FLOATS)))


class FitError(Error, ValueError):
    """scikit-learn's callers expect a ValueError for data or parameters that do not suit."""


class NetClassifier(ClassifierMixin, _Net):  # type: ignore[misc]
    """`spec` is a spec's text, its file, a shorthand such as `_-16-_`, or a Network.

    Any other keyword, or entry of `set`, gives a value to one of its `let`s or to an option of `train` or `data`.
    """

    def fit(self, X: Any, y: Any) -> Self:
        X, y = validate_data(self, X, y, dtype=_FLOATS)
        check_classification_targets(y)
        classes, indices = np.unique(y, return_inverse=True)
        if len(classes) < 2:
            raise FitError("`y` has only 1 class", help="give examples of two classes or more")
        self._fit(X, indices[:, None], "classification")
        self.classes_ = classes
        return self

    def predict_proba(self, X: Any) -> NDArray[Any]:
        outputs, (coding,) = self._outputs(X), self.model_.state.encoding.targets
        chances = np.zeros((len(outputs), max(len(self.classes_), len(coding.categories))), outputs.dtype)
        chances[:, coding.labels] = coding.probabilities(outputs)
        chances = chances[:, : len(self.classes_)] + np.finfo(chances.dtype).tiny  # a fold may lack a unit's class
        return np.asarray(chances / chances.sum(axis=1, keepdims=True))

    def predict(self, X: Any) -> NDArray[Any]:
        chances = self.predict_proba(X)
        return np.asarray(self.classes_[chances.argmax(axis=1)])


class NetRegressor(MultiOutputMixin, RegressorMixin, _Net):  # type: ignore[misc]
    """For one target or several. Its arguments are those of `NetClassifier`."""

    def fit(self, X: Any, y: Any) -> Self:
        X, y = validate_data(self, X, y, dtype=_FLOATS, multi_output=True, y_numeric=True)
        self._fit(X, y.reshape(len(y), -1), "regression")
        self._target_shape = y.shape[1:]
        return self

    def predict(self, X: Any) -> NDArray[Any]:
        return self._outputs(X).reshape(-1, *self._target_shape)
