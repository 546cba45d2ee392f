"""Learning one node from its family's columns."""

from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple, TypeVar

import numpy as np

from beliefnet.core import progress, text, threads
from beliefnet.core.types import Floats
from beliefnet.core.variable import Variable
from beliefnet.data.chunks.dataset import Chunks
from beliefnet.data.chunks.resampling import evenly
from beliefnet.graphical.additive import Additive, Columns
from beliefnet.graphical.numeric import Numeric, Range
from beliefnet.graphical.scale import IDENTITY
from beliefnet.graphical.softmax import Softmax
from beliefnet.regression.basis import Shape, contrasts, positions_of
from beliefnet.regression.blas import one_thread
from beliefnet.regression.candidates import CURVES, EVERYTHING
from beliefnet.regression.family import Family
from beliefnet.regression.fitting import Fit, fit_additive
from beliefnet.regression.heaping import heaps_of
from beliefnet.regression.likelihoods import Censored, Multinomial, Spread
from beliefnet.regression.refining import correction
from beliefnet.regression.warping import Warped

T = TypeVar("T")
R = TypeVar("R")

_SPREAD_SHAPES = {Shape.OFFSETS, Shape.TREND, Shape.BEND}  # bounded, so no outlier gets a wild one
_WORK, _FEWEST_ROWS = 16_000, 2000  # a fraction of a second, for one node of many
_MOST_ERRORS = 10_000  # rows whose means are worked out for the expected error
_MOST_AT_ONCE = 6  # nodes; a third of the work holds the interpreter lock, so more only take memory
_ROWS_FOR_THREADS = 800  # with fewer, most of the work holds it, and threads only slow each other
_SQUARES = (1e-4, 36)  # of errors in deviations: exact relations and stray values stop here


class Fitted(NamedTuple):
    distribution: Softmax | Numeric
    loss: float
    """The log loss that a new row is expected to have."""
    baseline: float
    """The same, with no parents."""
    fit: Fit | None = None
    """Of a label's scores, or of a number's mean."""
    errors: tuple[float, float] | None = None
    """For a number, the root mean square error that goes with `loss`, and with `baseline`."""

    @property
    def details(self) -> dict[str, float]:
        """For a report."""
        found = {"target_log_loss": float(self.loss), "baseline_log_loss": float(self.baseline)}
        if self.errors:
            found |= {"target_rmse": float(self.errors[0]), "baseline_rmse": float(self.errors[1])}
        return found

    @property
    def note(self) -> str:
        """The same, for people."""
        name, measure = self.distribution.name, "RMSE" if self.errors else "log loss"
        ours, constant = map(text.number, self.errors or (self.loss, self.baseline))
        return f"expected {measure} of {name!r} on new rows: {ours}; a constant has {constant}"


def learn_node(
    child: Variable,
    parents: Sequence[Variable],
    columns: Columns,
    weights: Floats | None = None,
    *,
    keep: Collection[str] = (),
    base: Softmax | Numeric | None = None,
    pairs: bool = True,
    monotone: Collection[str] = (),
    completions: Sequence[Columns] = (),
    work: float = _WORK,
    design_effect: float = 1.0,
) -> Fitted:
    """An additive node, with those of the parents that earn a term, and those to `keep`.

    base: learn only a shrunk correction to this node. A number's scale and spread stay.
    monotone: numbers that get a slope and a trend, but no bends and no offsets for their values.
    completions: copies of the parents that have gaps, each filled by a draw that did not look at
        the child. A gap counts as the mean over them (regression calibration) or, if there are
        none, over the column. Rows where the child is a gap say nothing.
    work: the most rows, times outputs, that choose the terms. All the rows then refine them.
    design_effect: what a survey's weights are divided by, for a label's own effective size.
    """
    codes = columns[child.name].codes
    weights = np.ones(len(codes)) if weights is None else weights
    family = Family(child, parents, columns, weights / design_effect, completions, monotone)
    family = family.at((codes >= 0) & (weights > 0))
    kept = {*keep, *(base.parents if base else ())}
    last = EVERYTHING if pairs else CURVES
    fitted = _refined(family, base, kept, last, work)
    return fitted._replace(distribution=in_table_cases(fitted.distribution, design_effect))


def in_table_cases(node: Softmax | Numeric, design_effect: float) -> Softmax | Numeric:
    """A node that was learned from divided weights, with the `cases` of the undivided ones.

    Those are what the rows of an update are weighed against.
    """
    if design_effect == 1:
        return node
    assert isinstance(node, Softmax)
    assert node.cases is not None
    return node.with_scores(node.scores, cases=node.cases * design_effect)


def _refined(
    family: Family, base: Softmax | Numeric | None, kept: set[str], last: int, work: float
) -> Fitted:
    """From as many rows as `work` allows, and then brought to all of them."""
    child, parents = family.child, family.parents
    share = max(work / max(len(child.states) - 1, 1), _FEWEST_ROWS) / max(len(family.weights), 1)
    if base or share >= 1:
        return _learned(family, base, kept, last)
    fitted = _learned(family.at(evenly(0, len(family.weights), share)), None, kept, last)
    if fitted.fit is None:
        return _learned(
            family._replace(parents=[p for p in parents if p.name in kept]), None, kept, 0
        )
    change = correction(fitted.fit, Chunks([family]), Family.fitted_rows)
    node = fitted.distribution.corrected(change, float(family.weights.sum()))
    return fitted._replace(distribution=node)


def side_by_side(learn: Callable[[T], R], items: Iterable[T], count: int, rows: int) -> list[R]:
    """`map` on several threads, where each of `count` items is a node to learn from `rows`."""
    at_once = _MOST_AT_ONCE if rows >= _ROWS_FOR_THREADS else 1
    results = []
    with one_thread(), progress.task("fitting nodes", count) as advance:
        for result in threads.in_order(learn, items, at_once):
            results.append(result)
            advance()
    return results


def _learned(family: Family, base: Softmax | Numeric | None, kept: set[str], last: int) -> Fitted:
    with one_thread():
        if not family.child.numeric:
            assert not isinstance(base, Numeric)
            return _label(family, base, kept, last)
        assert not isinstance(base, Softmax)
        return _number(family, base, kept, last)


def _label(family: Family, base: Softmax | None, kept: set[str], last: int) -> Fitted:
    child, cases = family.child, float(family.weights.sum())
    scores, loss, baseline, fit = _scores(family, base.scores if base else None, last)
    parents = _names(family, kept, scores)
    node = Softmax(child.name, child, scores.terms, parents, scores.bias, cases=cases)
    return Fitted(node, loss, baseline, fit)


def _scores(
    family: Family, base: Additive | None, last: int
) -> tuple[Additive, float, float, Fit | None]:
    """The log odds of the child's states; their loss for a row, and that of a constant."""
    child, weights = family.child, family.weights
    codes, size = family.columns[child.name].codes, len(child.states)
    counts = np.bincount(codes, weights, size) + 1 / size
    start = base or Additive(np.log(counts / counts.sum()))
    if size == 1 or not len(codes):
        return start, np.log(size), np.log(size), None
    meanings = _meanings(child)
    likelihood = Multinomial(family.columns[child.name], meanings, start(family.columns).T)
    fit, alone = fit_additive(family.basis(), likelihood, weights, last, free_bias=base is None)
    if base is None and fit is alone:  # smoothed, as the frequencies of a table are
        return start, fit.loss / weights.sum(), fit.loss / weights.sum(), None
    scores = start.plus(fit.design.additive(meanings @ fit.coefficients))
    return scores, fit.loss / weights.sum(), alone.loss / weights.sum(), fit


def _meanings(child: Variable) -> Floats:
    """The scores that each output stands for. With an order: a trend, a bend, and so on."""
    size, positions = len(child.states), positions_of(child)
    if size == 2:
        return np.array([[0.0], [1.0]])
    if positions is None:
        return np.eye(size)
    return contrasts(size)[positions.argsort().argsort()]


def _number(family: Family, base: Numeric | None, kept: set[str], last: int) -> Fitted:
    child, cases = family.child, float(family.weights.sum())
    words, loss, baseline = None, 0.0, 0.0
    if child.words:
        words, loss, baseline, _ = _scores(family, base.word_scores if base else None, last)
    numbers = family.fitted_rows()
    if not len(numbers.weights):
        found = Fitted(base or Numeric(child.name, child, (), 0, 0, None, words), 0, 0)
    elif base:
        found = _corrected(numbers, base, last)
    else:
        found = _fresh(numbers, words, last)
    node = found.distribution
    assert isinstance(node, Numeric)
    parents = _names(family, kept, node.mean, node.log_sd, words)
    node = node.changed(parents=parents, word_scores=words, cases=cases)
    share = numbers.weights.sum() / cases if cases else 0
    loss, baseline = loss + share * found.loss, baseline + share * found.baseline
    return Fitted(node, loss, baseline, found.fit, found.errors)


def _fresh(family: Family, words: Additive | None, last: int) -> Fitted:
    """The scale and the mean together, and then the spread, from each row's left-out error."""
    child, weights, basis = family.child, family.weights, family.basis()
    numbers = family.columns[child.name].numbers
    assert numbers is not None
    fit, alone = fit_additive(basis, Warped(numbers, weights), weights, last)
    assert isinstance(fit.likelihood, Warped)
    mean = fit.design.additive(fit.coefficients)

    here = fit.likelihood(fit.left_out)
    squares = np.clip(np.square(here.scores[0]) + 1 - here.information[0], *_SQUARES)
    inflation = 1 + 2 * fit.optimism / weights.sum()
    squares *= inflation
    unsure = np.zeros(len(weights))  # the variance of the mean over the parents' gaps
    if family.completions:
        draws = [mean({**family.columns, **own})[:, 0] for own in family.completions]
        unsure = np.var(draws, axis=0, ddof=1) * (1 + 1 / len(draws))
    smooth = basis.restricted(_SPREAD_SHAPES)
    spread, _ = fit_additive(smooth, Spread(squares, unsure, weights), weights, CURVES)

    scale, shift, unit = fit.likelihood.scale()
    scale = replace(scale, heaps=heaps_of(numbers, weights, fit.likelihood.pieces))
    log_sd = spread.design.additive(spread.coefficients).affine(np.log(unit), 1)
    mean, ranges = mean.affine(shift, unit), _ranges(family, fit, unit)
    node = Numeric(child.name, child, (), mean, log_sd, scale, words, ranges=ranges)
    deviations = unit * np.sqrt(np.exp(2 * spread.left_out[0]) + unsure)
    means = shift + unit * fit.left_out[0]
    logs = scale.log_likelihood(numbers, means, deviations)
    optimism = fit.optimism + fit.likelihood.freedom + spread.optimism
    loss = float(optimism - logs @ weights) / weights.sum()
    some = slice(None, None, 1 + len(numbers) // _MOST_ERRORS)
    misses = numbers[some] - scale.moments(means[some], deviations[some])[0]
    error = np.average(np.square(misses), weights=weights[some]) * inflation
    centre = np.average(numbers, weights=weights)
    constant = np.average(np.square(numbers - centre), weights=weights)
    return Fitted(node, loss, alone.loss / weights.sum(), fit, (error**0.5, constant**0.5))


def _ranges(family: Family, fit: Fit, unit: float) -> dict[str, Range]:
    most = float(np.ptp(fit.design.outputs(fit.coefficients)))
    ranges = {}
    for name, span in fit.design.spans(fit.coefficients).items():
        codes, numbers = family.columns[name]
        seen = np.empty(0) if numbers is None else numbers[codes == 0]
        if len(seen) and np.ptp(seen):
            ranges[name] = Range.of(seen, unit * span, unit * most)
    return ranges


def _corrected(family: Family, base: Numeric, last: int) -> Fitted:
    child, weights, base = family.child, family.weights, base.covering(family.columns)
    numbers, scale = family.columns[child.name].numbers, base.scale or IDENTITY
    assert numbers is not None
    means, deviations = base.latent(family.columns)
    if not deviations.all():  # a function of its parents has nothing to learn
        return Fitted(base, 0, 0)
    unit = float(np.average(deviations**-2, weights=weights) ** -0.5)
    low, high = scale.interval(numbers)
    likelihood = Censored.between((low - means) / unit, (high - means) / unit, deviations / unit)
    fit, _ = fit_additive(family.basis(), likelihood, weights, last, free_bias=False)
    cases = float(weights.sum())
    node = base.corrected(fit.design.additive(fit.coefficients * unit), cases)
    after = scale.log_likelihood(numbers, means + unit * fit.left_out[0], deviations) @ weights
    before = scale.log_likelihood(numbers, means, deviations) @ weights
    return Fitted(node, float(fit.optimism - after) / cases, float(-before) / cases, fit)


def _names(family: Family, kept: set[str], *parts: Additive | None) -> list[str]:
    used = kept.union(*(part.parents for part in parts if part))
    return [parent.name for parent in family.parents if parent.name in used]
