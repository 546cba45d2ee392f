"""Networks and decision trees as scikit-learn estimators, for pipelines and grid searches."""

from typing import Any, Self

import numpy as np
import polars as pl

from beliefnet.core.errors import require
from beliefnet.core.types import Floats

require("sklearn", "sklearn")

from sklearn import base  # noqa: E402
from sklearn.utils import multiclass, validation  # noqa: E402

from beliefnet.data.columns.cell_types import FEW_NUMBERS  # noqa: E402
from beliefnet.data.columns.frames import batch_of, is_a, series_of  # noqa: E402
from beliefnet.network.structure.learning import learn  # noqa: E402
from beliefnet.trees.tree import DecisionTree  # noqa: E402

__all__ = ["NetworkClassifier", "NetworkImputer", "NetworkRegressor", "TreeClassifier"]


class _Estimator(base.BaseEstimator):
    """`X` is an array of numbers, or a frame whose columns may also be text. NaN is a gap.

    After `fit`, `model_` is the model itself, with an array's columns named x0, x1, ...
    """

    def _table(self, X: Any, reset: bool) -> pl.DataFrame:
        if hasattr(X, "columns"):
            validation.validate_data(self, X, reset=reset, skip_check_array=True)
            columns = [series_of(array) for array in batch_of(X).values()]
        else:
            X = validation.validate_data(
                self, X, reset=reset, dtype=np.float64, order="F", ensure_all_finite="allow-nan"
            )
            columns = list(X.T)
        names = getattr(self, "feature_names_in_", [f"x{i}" for i in range(len(columns))])
        return pl.DataFrame(dict(zip(names, columns)))

    def _with_target(self, table: pl.DataFrame, name: str, values: pl.Series) -> pl.DataFrame:
        """The table with one more column, under a name that is free."""
        validation.check_consistent_length(table, values)
        self._target = name
        while self._target in map(str.casefold, table.columns):
            self._target += "_"
        return table.hstack([values.alias(self._target)])

    def _question(self, X: Any) -> pl.DataFrame:
        """With an empty column for the target, in case the model kept no other."""
        validation.check_is_fitted(self, "model_")
        table = self._table(X, reset=False)
        return table.hstack([pl.Series(self._target, [None]).new_from_index(0, len(table))])

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags


class _Classifier(base.ClassifierMixin, _Estimator):
    def _learn(self, table: pl.DataFrame, target: str, states: dict[str, Any]) -> Any:
        raise NotImplementedError

    def fit(self, X: Any, y: Any) -> Self:
        """Learn the classes `y` from the rows of `X`."""
        y = validation.validate_data(self, y=y)
        table = self._table(X, reset=True)
        multiclass.check_classification_targets(y)
        self.classes_, codes = np.unique(y, return_inverse=True)
        labels = [str(label).strip() for label in self.classes_]
        if len(set(labels)) < len(labels):
            labels = [repr(label) for label in self.classes_.tolist()]
        table = self._with_target(table, "class", pl.Series(labels).gather(codes))
        self.model_ = self._learn(table, self._target, {self._target: labels})
        return self

    def predict_proba(self, X: Any) -> Floats:
        """For each row of `X`, the probability of each of `classes_`."""
        table = self._question(X)
        return self.model_.predict_proba(table, [self._target]).to_numpy(order="c", writable=True)

    def predict(self, X: Any) -> Any:
        """The most probable class of each row of `X`."""
        best = self.predict_proba(X).argmax(axis=1)
        return self.classes_[best]


class TreeClassifier(_Classifier):
    """`DecisionTree.learn` as a classifier, with the same options."""

    def __init__(
        self,
        criterion: str = "gain",
        splits: str = "grouped",
        prune: bool = True,
        max_depth: int | None = None,
        min_leaf: float = 1,
    ) -> None:
        self.criterion, self.splits, self.prune = criterion, splits, prune
        self.max_depth, self.min_leaf = max_depth, min_leaf

    def _learn(self, table: pl.DataFrame, target: str, states: dict[str, Any]) -> Any:
        numeric = [name for name, dtype in table.schema.items() if dtype.is_numeric()]
        return DecisionTree.learn(
            table, target, states=states, numeric=numeric, **self.get_params()
        )


class NetworkClassifier(_Classifier):
    """`learn(frame, target=...)` as a classifier, with the same options."""

    def __init__(
        self, score_name: str = "bic", search: str = "auto", bins: int | None = None, seed: int = 0
    ) -> None:
        self.score_name, self.search, self.bins, self.seed = score_name, search, bins, seed

    def _learn(self, table: pl.DataFrame, target: str, states: dict[str, Any]) -> Any:
        return learn(
            table, target, self.score_name, self.search, self.seed, states=states, bins=self.bins
        )


class NetworkRegressor(base.RegressorMixin, _Estimator):
    """`learn(frame, target=...)` for a number."""

    def __init__(self, seed: int = 0) -> None:
        self.seed = seed

    def fit(self, X: Any, y: Any) -> Self:
        """Learn the numbers `y` from the rows of `X`."""
        y = validation.validate_data(self, y=y, y_numeric=True)
        values = pl.Series(np.asarray(y, np.float64))
        table = self._with_target(self._table(X, reset=True), "y", values)
        numeric = [*_measured(table), self._target]
        self.model_ = learn(table, self._target, seed=self.seed, numeric=numeric)
        return self

    def predict(self, X: Any) -> Floats:
        """The mean of the target in each row of `X`."""
        table = self._question(X)
        return self.model_.predict(table, self._target).to_series().to_numpy(writable=True)

    def predict_interval(self, X: Any, level: float = 0.9) -> Floats:
        """For each row of `X`, two numbers that hold the target with probability `level`."""
        table = self._question(X)
        return self.model_.predict_interval(table, self._target, level).to_numpy(writable=True)


class NetworkImputer(base.OneToOneFeatureMixin, base.TransformerMixin, _Estimator):
    """Fills gaps by `learn(frame).impute`. An array gives an array, and a frame a frame.

    A column that the network leaves out, such as an identifier or an empty one, keeps its gaps.
    """

    def __init__(self, seed: int = 0) -> None:
        self.seed = seed

    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn a network of the columns of `X`. `y` is not used."""
        table = self._table(X, reset=True)
        self.model_ = learn(table, seed=self.seed, numeric=_measured(table))
        return self

    def transform(self, X: Any) -> Any:
        """`X` with its gaps filled."""
        validation.check_is_fitted(self, "model_")
        table = self._table(X, reset=False)
        if not hasattr(X, "columns"):
            return self.model_.impute(table).to_numpy(writable=True)
        if not is_a(X, "pandas", "DataFrame"):
            return self.model_.impute(table)
        return self.model_.impute(X.set_axis(table.columns, axis=1)).set_axis(X.columns, axis=1)


def _measured(table: pl.DataFrame) -> list[str]:
    """The columns of many numbers. Here they are features, even if they count the rows."""
    numbers = (column for column in table.get_columns() if column.dtype.is_numeric())
    return [column.name for column in numbers if column.alias("").n_unique() > FEW_NUMBERS]
