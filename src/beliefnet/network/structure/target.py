"""A network for predicting one column: an additive child of all the columns that earn a term.

The other columns get a quick network of their own, which fills the gaps of a row.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from beliefnet.core import progress
from beliefnet.core.errors import DataError
from beliefnet.core.report import Report
from beliefnet.core.types import MISSING
from beliefnet.core.variable import Variable
from beliefnet.data.chunks.dataset import Rows
from beliefnet.data.chunks.resampling import observing, subsample
from beliefnet.graphical.additive import Column, Columns, columns_of
from beliefnet.graphical.table import Table
from beliefnet.inference.mixed.records import Effort, Evidence
from beliefnet.network.counting.counter import Counter
from beliefnet.network.network import Network
from beliefnet.network.parameters.fit import count_tables
from beliefnet.network.structure.mixed.quick import quick_network
from beliefnet.network.structure.spec import SearchSpec
from beliefnet.regression.family import Family
from beliefnet.regression.node import Fitted, learn_node
from beliefnet.regression.refining import correction

_MOST_CLASSES = 256  # each has its own Gram matrix
_CELLS, _ROWS = 1 << 20, (2000, 50_000)  # of the sample that chooses the terms
_COMPLETIONS = 6  # their mean has a sixth of a gap's own variance as noise
_TELLING = 0.01  # the chance that any column's gaps pass as informative when none are
_MARGIN = 3.0  # nats by which tables must win, since their search also saw these rows
_NUMBER_GROUPS = 4  # of a numeric target, for that test


def learn_for_target(spec: SearchSpec) -> tuple[Network | None, Report]:
    """The network, and the loss to expect of it.

    There is none if the ordinary search should run instead: because the constraints give the
    target children, or because its network of tables predicts better.
    """
    dataset, target, constraints = spec.dataset, spec.target, spec.constraints
    assert target is not None
    variable = dataset.variables[target]
    has_children = (constraints.required | constraints.earlier)[:, target].any()
    if has_children or len(dataset.variables) == 1 or len(variable.states) > _MOST_CLASSES:
        return None, Report("", 0)
    seen, cases = dataset.chunks.total(_observed, target)
    if not seen:
        raise DataError(f"no row observes the target {variable.name!r}")
    room = np.clip(_CELLS / max(len(dataset.variables), len(variable.states)), *_ROWS)
    sample = subsample(dataset, room / seen, target).collect()
    effect = dataset.design_effects[target]
    with progress.task("learning the target"):
        rest = Network(quick_network(dataset, spec.constraints, target))
        read = _Reader(dataset.variables, target, rest, _watched(spec, sample), spec.seed, effect)
        fitted = _fitted(spec, read.family(sample))
    if not dataset.numeric:
        loss = _loss_of_tables(spec, sample)
        if loss < fitted.loss - _MARGIN * effect / cases:
            return None, _report(fitted._replace(loss=loss), cases)

    node = fitted.distribution
    if len(sample) < seen and fitted.fit:
        node = node.corrected(correction(fitted.fit, dataset.chunks, read.for_refining), cases)
    nodes = [*rest.distributions[:target], node, *rest.distributions[target:]]
    indicators = {}
    for v in read.watched:
        flag = _indicator(dataset.variables[v])
        if flag.name in node.parents:
            counts = np.bincount(sample.codes[v] != MISSING, sample.weights, 2) + 0.5
            nodes.append(Table.from_counts(flag.name, flag, counts))
            indicators[dataset.variables[v].name] = flag.name
    return Network(nodes, indicators=indicators), _report(fitted, cases)


def _observed(rows: Rows, target: int) -> tuple[int, float]:
    chosen = observing(rows, target)
    return int(chosen.sum()), float(rows.cases[chosen].sum())


def _indicator(variable: Variable) -> Variable:
    return Variable(f"{variable.name} observed", ("missing", "observed"), learned=True)


@dataclass(frozen=True)
class _Reader:
    """From rows to the target's family, with draws for the gaps that do not look at the target."""

    variables: Sequence[Variable]
    target: int
    rest: Network
    watched: Sequence[int]
    """The variables whose being missing is a parent too."""
    seed: int
    design_effect: float

    def family(self, rows: Rows) -> Family:
        columns = columns_of(self.variables, rows.codes, rows.numbers)
        flags = [_indicator(self.variables[v]) for v in self.watched]
        for v, flag in zip(self.watched, flags):
            columns[flag.name] = Column((rows.codes[v] != MISSING).astype(np.int16))
        parents = [*self.rest.domain, *flags]
        completions = self._completions(columns, rows.start)
        return Family(self.variables[self.target], parents, columns, rows.cases, completions)

    def for_refining(self, rows: Rows) -> Family:
        family = self.family(rows).fitted_rows()
        return family._replace(weights=family.weights / self.design_effect)

    def _completions(self, columns: Columns, start: int) -> list[Columns]:
        codes = np.array([columns[name].codes for name in self.rest.variables])
        gappy = np.flatnonzero((codes == MISSING).any(axis=0))
        if not len(gappy):
            return []
        numbers = np.array([columns[v.name].numbers for v in self.rest.numeric])
        evidence = Evidence(codes, numbers.reshape(-1, codes.shape[1])).take(gappy)
        effort = Effort(seed=self.seed)
        draws = self.rest.mixed.draws(evidence, _COMPLETIONS, effort=effort, first_row=start)
        drawn = columns_of(self.rest.domain, draws.codes, draws.numbers)
        names = [name for name, own in zip(self.rest.variables, codes) if (own == MISSING).any()]
        completions: list[Columns] = []
        for copy in range(_COMPLETIONS):
            own = slice(copy, None, _COMPLETIONS)
            completions.append({n: columns[n].replaced(gappy, drawn[n].at(own)) for n in names})
        return completions


def _watched(spec: SearchSpec, sample: Rows) -> list[int]:
    """The columns whose gaps go with the target, by Pearson's test."""
    variables, target = spec.dataset.variables, spec.target
    assert target is not None
    gaps, taken = sample.codes == MISSING, spec.constraints.names
    gappy = np.flatnonzero(gaps.any(axis=1) & ~gaps.all(axis=1) & spec.constraints.allowed[target])
    if not len(gappy):
        return []
    from scipy.special import chdtrc

    classes, numbers = columns_of(variables, sample.codes, sample.numbers)[taken[target]]
    if numbers is not None and (classes == 0).any():
        cuts = np.nanquantile(numbers, np.arange(1, _NUMBER_GROUPS) / _NUMBER_GROUPS)
        classes = np.where(classes == 0, -np.searchsorted(cuts, numbers), classes)
    classes = np.unique(classes, return_inverse=True)[1]
    totals = np.bincount(classes, sample.weights)
    watched = []
    for v in gappy.tolist():
        missing = np.bincount(classes, gaps[v] * sample.cases)
        rate = missing.sum() / totals.sum()
        statistic = (np.square(missing - rate * totals) / totals).sum() / (rate * (1 - rate))
        telling = chdtrc(len(totals) - 1, statistic) < _TELLING / len(gappy)
        if telling and _indicator(variables[v]).name not in taken:
            watched.append(v)
    return watched


def _fitted(spec: SearchSpec, family: Family) -> Fitted:
    """Within the constraints. Past `max_parents`, the most important are learned again."""
    assert spec.target is not None
    effect = spec.dataset.design_effects[spec.target]
    constraints, names = spec.constraints, np.array(spec.constraints.names)
    barred = set(names[~constraints.allowed[spec.target]].tolist())
    required = names[constraints.required[spec.target]].tolist()

    def among(parents: Sequence[Variable]) -> Fitted:
        return learn_node(
            family.child,
            parents,
            family.columns,
            family.weights,
            keep=required,
            completions=family.completions,
            work=np.inf,
            design_effect=effect,
        )

    fitted = among([parent for parent in family.parents if parent.name not in barred])
    found, most = fitted.distribution.parents, constraints.max_parents
    if most >= min(len(found), len(names)):  # the second is no limit, with indicators or without
        return fitted
    ranked = sorted(found, key=lambda name: -_importance(fitted, name))
    chosen = list(dict.fromkeys([*required, *ranked]))[:most]
    return among([parent for parent in family.parents if parent.name in chosen])


def _importance(fitted: Fitted, parent: str) -> float:
    """The variance that a parent's terms add."""
    if fitted.fit is None:
        return 0.0
    design = fitted.fit.design
    strengths = design.strengths(fitted.fit.coefficients)
    members = [{first.parent, second.parent} for first, second in design.groups]
    members += [{lookup.parent, lookup.partner} for lookup in design.lookups]
    return sum(strength for strength, own in zip(strengths, members) if parent in own)


def _loss_of_tables(spec: SearchSpec, sample: Rows) -> float:
    """The target's log loss in the ordinary search's network, with Akaike's allowance."""
    counter, target = Counter(spec.dataset), spec.target
    assert target is not None
    net = Network(count_tables(counter, spec.search(counter).parents, None).distributions)
    codes = sample.codes.copy()
    codes[target] = MISSING
    _, probabilities = net.engine.marginals(codes, [target], refuse=False)
    losses = -np.log(probabilities[sample.codes[target], np.arange(len(sample))])
    name = net.variables[target]
    near = [net.distribution(other) for other in (name, *net.children(name))]
    free = sum(item.free_parameters(net.parent_variables(item.name)) for item in near)
    cases = counter.weight / spec.dataset.design_effects[target]
    return float(np.average(losses, weights=sample.weights) + free / cases)


def _report(fitted: Fitted, cases: float) -> Report:
    objective = -float(fitted.loss) * cases
    return Report("an additive target", 1, objective, notes=(fitted.note,), details=fitted.details)
