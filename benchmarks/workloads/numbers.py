"""Learning tables with numbers.

`bn.learn` with its defaults, on a pandas frame: encoding, search, forms and parameters. On rows
drawn from Gaussian and conditional Gaussian networks the peers are FLOP, with 20 restarts, and
PyBNesian's hill climbing; both learn the graph alone. For imputation, a fifth of the cells of the
first 1,500 complete rows are blanked. The error is the RMSE over the column's deviation, averaged
over the columns with more than ten values; for the others it is the share of wrong labels. The peer
is a chain of random forests, with 50 trees and three rounds. Synthetic rows are learned from half a
table, and boosting tries to tell them from the other half: an AUC of 0.5 is the best.
"""

import json
import math
from functools import partial

import numpy as np
import pandas as pd
from sklearn.ensemble import (
    HistGradientBoostingClassifier,
    RandomForestClassifier,
    RandomForestRegressor,
)
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import StratifiedKFold, cross_val_predict

import beliefnet as bn
from benchmarks.harness import Figure, Speed, data, measure

NETWORKS = ("ecoli70", "arth150", "sangiovese")
TABLES = ("penguins", "credit_data", "Boston", "concrete", "Credit", "diamonds")


def drawn(name: str, rows: int) -> tuple[pd.DataFrame, list[tuple[str, str]]]:
    """Rows of a reference network, with the columns shuffled; and its arcs."""
    random, values, states, arcs = np.random.default_rng(0), {}, {}, []
    for node in json.loads(data(f"continuous/{name}.json").read_text())["nodes"]:
        labels, numbers = node["discrete_parents"], node.get("continuous_parents", [])
        arcs += [(parent, node["name"]) for parent in labels + numbers]
        group = np.zeros(rows, int)
        for label in reversed(labels):
            group = group * len(states[label]) + values[label]
        if node["kind"] == "discrete":
            states[node["name"]] = pd.Index(node["states"], dtype=object)
            below = np.cumsum(node["table"], axis=1)[group, :-1]
            values[node["name"]] = (random.random((rows, 1)) > below).sum(axis=1)
        else:
            inputs = np.column_stack([np.ones(rows), *(values[parent] for parent in numbers)])
            means = (np.array(node["coefficients"])[group] * inputs).sum(axis=1)
            values[node["name"]] = random.normal(means, np.array(node["sd"])[group])
    values |= {name: pd.Categorical.from_codes(values[name], own) for name, own in states.items()}
    return pd.DataFrame(values).sample(frac=1, axis=1, random_state=0), arcs


def with_arcs(net: bn.Network, arcs) -> bn.Network:
    """The variables of `net` with another graph, in which no label has a parent."""
    nodes, numbers = [], {variable.name for variable in net.numeric}
    for name in net.variables:
        parents = [parent for parent, child in arcs if child == name]
        slopes = {parent: 0 for parent in parents if parent in numbers}
        is_number = name in numbers
        nodes.append(
            bn.Normal(name, 0, 1, slopes, parents) if is_number else net.distribution(name)
        )
    return bn.Network(nodes)


def search(name: str):
    import flopsearch
    import pybnesian

    frame, arcs = drawn(name, 10_000)
    ours = measure(partial(bn.learn, frame), budget=2)
    gaussian = len(ours.result.numeric) == frame.shape[1]
    kind = pybnesian.GaussianNetworkType() if gaussian else pybnesian.CLGNetworkType()
    peers = {
        "PyBNesian": measure(partial(pybnesian.hc, frame, kind, score="bic", operators=["arcs"]))
    }
    if gaussian:
        standard = ((frame - frame.mean()) / frame.std()).to_numpy()
        peers["FLOP"] = measure(partial(flopsearch.flop, standard, 2.0, restarts=20))
    yield Speed(f"default search, {name}, 10,000 rows", ours, peers)

    base = bn.score(with_arcs(ours.result, arcs), frame)
    gain = bn.score(ours.result, frame) - base
    theirs = bn.score(with_arcs(ours.result, peers["PyBNesian"].result.arcs()), frame) - base
    reference = f"at least 0; PyBNesian {theirs:+,.0f}"
    yield Figure(f"BIC over the true graph's: {name}", f"{gain:+,.0f}", reference, gain > -1e-3)


def table(name: str) -> pd.DataFrame:
    frame = pd.read_csv(data(f"real/{name}.csv.gz")).dropna().reset_index(drop=True)
    texts = frame.select_dtypes(exclude="number").columns
    return frame.assign(**{column: frame[column].str.strip() for column in texts})


def as_matrix(frame: pd.DataFrame) -> np.ndarray:
    """Text becomes its place in the alphabet."""
    texts = frame.select_dtypes(exclude="number").columns
    return frame.assign(**{c: frame[c].rank(method="dense") for c in texts}).to_numpy(float)


def by_forests(blanked: pd.DataFrame, numbers: list[str]) -> pd.DataFrame:
    """missForest (Stekhoven and Bühlmann, 2012)."""
    first = {c: blanked[c].mean() if c in numbers else blanked[c].mode()[0] for c in blanked}
    filled = blanked.fillna(first)
    for column in list(blanked) * 3:
        gaps, inputs = blanked[column].isna().to_numpy(), as_matrix(filled.drop(columns=column))
        kind = RandomForestRegressor if column in numbers else RandomForestClassifier
        known = blanked[column][~gaps]
        values, codes = np.unique(known, return_inverse=True)
        forest = kind(50, random_state=0).fit(inputs[~gaps], known if column in numbers else codes)
        guesses = forest.predict(inputs[gaps])
        filled.loc[gaps, column] = guesses if column in numbers else values[guesses]
    return filled


def errors(filled: pd.DataFrame, true: pd.DataFrame, gaps: pd.DataFrame, numbers: list[str]):
    """Of the numbers and of the labels."""
    off = (filled[numbers].astype(float) - true[numbers])[gaps[numbers]] / true[numbers].std()
    wrong = [(filled[c] != true[c])[gaps[c]].mean() for c in true if c not in numbers]
    return np.sqrt((off**2).mean()).mean(), np.mean(wrong) if wrong else math.nan


def blanked_table(name: str) -> tuple[pd.DataFrame, pd.DataFrame, list[str]]:
    true = table(name).head(1500)
    numbers = [c for c in true.select_dtypes("number") if true[c].nunique() > 10]
    return true, true.mask(np.random.default_rng(0).random(true.shape) < 0.2), numbers


def imputation(name: str):
    true, blanked, numbers = blanked_table(name)
    ours = measure(lambda: bn.learn(blanked).impute(blanked), budget=1)
    theirs = measure(partial(by_forests, blanked, numbers), budget=0.1)
    yield Speed(f"learn and impute, {name}", ours, {"chained forests": theirs}, 10)
    own, other = (errors(t.result, true, blanked.isna(), numbers) for t in (ours, theirs))
    for kind, mine, peer in zip(("numbers", "labels"), own, other):
        if not math.isnan(peer):
            reference = f"forests {peer:.3f}"
            yield Figure(
                f"imputation error, {kind}: {name}", f"{mine:.3f}", reference, mine <= peer
            )


def detection(synthetic: pd.DataFrame, real: pd.DataFrame) -> float:
    inputs = as_matrix(pd.concat([real, synthetic], ignore_index=True))
    made = np.arange(len(inputs)) >= len(real)
    folds, model = (
        StratifiedKFold(3, shuffle=True, random_state=0),
        HistGradientBoostingClassifier(),
    )
    chances = cross_val_predict(model, inputs, made, cv=folds, method="predict_proba")
    return roc_auc_score(made, chances[:, 1])


def synthesis(name: str):
    shuffled = table(name).sample(frac=1, random_state=0)
    seen, unseen = shuffled.iloc[::2], shuffled.iloc[1::2]
    synthetic = bn.learn(seen).sample(len(unseen), seed=0).to_pandas()[list(seen)]
    auc, copies = detection(synthetic, unseen), len(synthetic.merge(seen.drop_duplicates()))
    found, met = f"{auc:.3f}, {copies}", auc <= 0.65 and not copies
    yield Figure(f"synthetic rows, AUC and copies: {name}", found, "0.65, 0", met)


def run(only: str):
    _, blanked, _ = blanked_table("penguins")
    bn.learn(blanked).impute(blanked)  # loads the kernels
    for work, names in ((search, NETWORKS), (imputation, TABLES), (synthesis, TABLES)):
        for name in names:
            if only in f"{work.__name__} {name}":
                yield from work(name)
