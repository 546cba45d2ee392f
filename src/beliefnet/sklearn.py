"""Networks and decision trees as scikit-learn classifiers, for pipelines and grid searches."""

from typing import Any, Self

import numpy as np
import polars as pl

from beliefnet.core.errors import require
from beliefnet.core.types import Floats

require("sklearn", "sklearn")

from sklearn.base import BaseEstimator, ClassifierMixin  # noqa: E402
from sklearn.utils import multiclass, validation  # noqa: E402

from beliefnet.data.columns.frames import batch_of, series_of  # noqa: E402
from beliefnet.network.structure.learning import learn  # noqa: E402
from beliefnet.trees.tree import DecisionTree  # noqa: E402

__all__ = ["NetworkClassifier", "TreeClassifier"]


class _Classifier(ClassifierMixin, BaseEstimator):
    """`X` is an array of numbers, or a frame whose columns may also be text. NaN is a gap.

    After `fit`, `model_` is the model itself, with an array's columns named x0, x1, ...
    """

    def _learn(self, table: pl.DataFrame, target: str, states: dict[str, Any]) -> Any:
        raise NotImplementedError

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

    def fit(self, X: Any, y: Any) -> Self:
        y = validation.validate_data(self, y=y)
        table = self._table(X, reset=True)
        validation.check_consistent_length(table, y)
        multiclass.check_classification_targets(y)
        self.classes_, codes = np.unique(y, return_inverse=True)
        self._target = "class"
        while self._target in map(str.casefold, table.columns):
            self._target += "_"
        labels = [str(label).strip() for label in self.classes_]
        if len(set(labels)) < len(labels):
            labels = [repr(label) for label in self.classes_.tolist()]
        table = table.hstack([pl.Series(self._target, labels).gather(codes)])
        self.model_ = self._learn(table, self._target, {self._target: labels})
        return self

    def predict_proba(self, X: Any) -> Floats:
        """A column for each of `classes_`."""
        validation.check_is_fitted(self, "model_")
        table = self._table(X, reset=False)
        table = table.hstack([pl.Series(self._target, [None]).new_from_index(0, len(table))])
        return self.model_.predict_proba(table, [self._target]).to_numpy(order="c", writable=True)

    def predict(self, X: Any) -> Any:
        best = self.predict_proba(X).argmax(axis=1)
        return self.classes_[best]

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags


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
