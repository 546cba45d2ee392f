"""Learning a network, graph and all, from a table; and measuring a graph against a table."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from beliefnet.core import checks, progress
from beliefnet.core.errors import DataError, ModelError, listing, warn
from beliefnet.core.graph import Parents
from beliefnet.core.pdag import PDAG
from beliefnet.core.report import Report
from beliefnet.core.types import Frame, Label, Names
from beliefnet.data.chunks.dataset import Dataset
from beliefnet.data.chunks.resampling import resample
from beliefnet.data.discovery import Bins
from beliefnet.data.encoding import encode
from beliefnet.graphical.bayes import BayesNet
from beliefnet.graphical.distribution import States
from beliefnet.network.counting.counter import Counter
from beliefnet.network.editing import with_missingness
from beliefnet.network.network import Network
from beliefnet.network.parameters.fit import FitOptions, count_tables, fit_network
from beliefnet.network.parameters.priors import Prior
from beliefnet.network.parameters.recording import recorded
from beliefnet.network.structure.comparison import ArcConfidence, EquivalenceClass, check_network
from beliefnet.network.structure.constraints import Arcs
from beliefnet.network.structure.forms import with_forms
from beliefnet.network.structure.scorer import Scorer
from beliefnet.network.structure.scores import Score, score_of
from beliefnet.network.structure.spec import OPTIONS, SearchSpec
from beliefnet.network.structure.structural_em import learn_with_gaps
from beliefnet.network.structure.tangled import is_tangled, learn_tangled
from beliefnet.network.structure.tree_tables import with_trees


@checks.public
def learn(
    frame: Frame,
    target: str | None = None,
    score: str | Score | None = None,
    search: str = "auto",
    seed: int | None = 0,
    *,
    ignore: Iterable[str] = (),
    states: Mapping[str, Sequence[Label]] | None = None,
    bins: Bins = None,
    numeric: Names = (),
    weights: Any = None,
    interventions: str | None = None,
    required: Arcs = (),
    forbidden: Arcs = (),
    tiers: Iterable[Names] = (),
    order: Sequence[str] = (),
    candidates: Mapping[str, Names] | None = None,
    max_parents: int | None = None,
    start: BayesNet | Arcs | None = None,
    ess: float | None = None,
    tabu: int | None = None,
    restarts: int | None = None,
    alpha: float | None = None,
    prior: Prior = None,
    tables: str = "auto",
    hidden: Mapping[str, tuple[int | States, Sequence[str]]] | None = None,
    missing: Mapping[str, Names] | None = None,
    max_iter: int = 500,
    tol: float = 1e-8,
) -> Network:
    """A network for a table: its variables, graph and numbers, with a `report`.

    Numbers stay numbers, and each node gets the form that suits it. No row is dropped for a gap.

    - `frame`: the table, as a data frame, a mapping of columns, a path or a `Source`.
    - `target`: a column to predict. It becomes an additive child of the columns that tell of it,
      unless `score`, `search`, `tables`, `prior` or `hidden` is given.
    - `score`: "bic" (or "mdl"), "aic", "loglik", "k2", "bdeu" with its sample size `ess`, or a
      `Score`. By default BIC, relaxed for families that are shrunk or additive.
    - `search`: "auto"; "hill-climb" or "tabu"; "k2"; "exact"; "chow-liu"; "naive-bayes" or "tan",
      with a target; or "pc".
    - `seed`: the same seed gives the same network, whatever the threads or the chunks.
    - `ignore`: columns to leave out.
    - `states`: the labels of some columns, in order.
    - `bins`: cut all numbers into bins: "auto", how many, or by column a number or the edges.
    - `numeric`: columns that are numbers, however few values they have.
    - `weights`: the name of a column, or an array, with the cases that each row stands for.
    - `interventions`: a column that names the variables that were set in each row, or is empty.
    - `required`, `forbidden`: (parent, child) arcs.
    - `tiers`: groups of variables. No arc points to an earlier group.
    - `order`: variables, each a tier of its own.
    - `candidates`: for some children, the only parents that they may have.
    - `max_parents`: the most that any variable may have.
    - `start`: a network, or arcs, for the search to start from.
    - `tabu`: the steps that hill climbing goes on for past a peak.
    - `restarts`: further tries of "auto", "hill-climb" or "tabu", for a better graph.
    - `alpha`: the level of the tests of "pc".
    - `tables`: "full" gives plain tables, and "tree" ones that share a distribution among the
      parent states that behave alike. Both cut numbers into bins.
    - `hidden`: variables with no column, as `{name: (states, children)}`. Each takes the place of
      any arcs among its children.
    - `prior`, `missing`, `max_iter`, `tol`: as for `Network.fit`.
    """
    checks.one_of(tables, "kind of tables", ("auto", "full", "tree"))
    seed = checks.seed(seed)
    fitting: dict[str, Any] = {"max_iter": max_iter, "tol": tol, "seed": seed}
    FitOptions(**fitting)  # mistakes are refused before the table is read
    hidden = _checked(hidden or {})
    if interventions is not None and (hidden or missing or tables == "tree"):
        raise ModelError("interventions cannot go with hidden, missing, or tree-shaped tables")
    options: dict[str, Any] = {"target": target, "score": score, "ess": ess, "seed": seed}
    options |= {"search": search, "tabu": tabu, "restarts": restarts, "alpha": alpha}
    options |= {"ignore": ignore, "states": states, "weights": weights}
    options |= {"interventions": interventions}
    options |= {"bins": bins, "numeric": numeric or None, "tables": tables}
    options |= {"required": required, "forbidden": forbidden, "tiers": tiers, "order": order}
    options |= {"candidates": candidates, "max_parents": max_parents, "start": start}
    spec = SearchSpec.read(frame, options, siblings=[children for _, children in hidden.values()])

    any_form = not spec.named and tables == "auto" and prior is None and not hidden
    found: BayesNet | None = None
    first_fit = Report("", 0)
    if any_form and spec.target is not None:
        from beliefnet.network.structure.target import learn_for_target

        found, first_fit = learn_for_target(spec)
    if found is None:
        found, searched = _first_network(spec, prior, fitting, any_form and bins is None)
        first_fit = _joined(first_fit, searched)
    net = Network(found.distributions, indicators=found.indicators)
    for name, (labels, children) in hidden.items():
        net = net.with_hidden(name, labels, children)
    if tables == "tree":
        net = with_trees(net, spec.cases.counter, spec.constraints)
    if hidden or missing:
        net = with_missingness(net, missing or {})
        unseen = checks.names(hidden)  # an ignored column may have the name of one
        dataset = encode(frame, net.domain, weights=weights, skip=unseen, indicators=net.indicators)
        net = fit_network(net, dataset, prior=prior, **fitting)
    elif tables == "tree" and spec.cases.gappy.any():
        net = fit_network(net, spec.cases, prior=prior, **fitting)
    if not (hidden or missing):
        net = recorded(net, spec.cases)

    report = _joined(Report("", 0, notes=spec.dataset.notes), first_fit)
    report = _joined(report, net.report) if net.report else report
    method = f"{search} search by {spec.score.name}, then {first_fit.method}"
    details = report.details | {"search": search, "score": spec.score.name}
    if spec.target is not None:
        details["target"] = spec.constraints.names[spec.target]
    if directed := _directed(spec, net):
        details["directed"] = directed
    return net.with_report(replace(report, method=method, rows=spec.rows, details=details))


def _directed(spec: SearchSpec, net: BayesNet) -> list[list[str]]:
    """The arcs whose direction is known on other grounds than the independences."""
    places = {name: v for v, name in enumerate(spec.constraints.names)}
    added = set(net.variables).difference(places)  # hidden variables and indicators
    return [[a, b] for a, b in net.arcs if {a, b} & added or spec.fixed[places[b], places[a]]]


def _checked(hidden: Any) -> dict[str, tuple[Any, Sequence[str]]]:
    if isinstance(hidden, Mapping) and all(
        isinstance(pair, tuple | list) and len(pair) == 2 and isinstance(pair[1], tuple | list)
        for pair in hidden.values()
    ):
        return dict(hidden)
    raise ModelError('hidden must map a name to its states and children: {"H": (2, ["A", "B"])}')


def _first_network(
    spec: SearchSpec, prior: Prior, fitting: dict[str, Any], forms: bool
) -> tuple[BayesNet, Report]:
    """By a search over the table's own columns. `forms` allows shrunk and additive labels."""
    if spec.experiments:
        from beliefnet.network.structure.interventional import ExperimentLearner

        return ExperimentLearner(spec).network(prior)
    if spec.dataset.numeric:
        from beliefnet.network.structure.mixed_learning import learn_mixed

        return learn_mixed(spec, prior, fitting)
    if is_tangled(spec):
        narrow = learn_tangled(spec, forms, prior, fitting)
        assert narrow.report
        return narrow, narrow.report
    plain, report = _search_and_fit(spec, prior, fitting)
    net = with_forms(spec, plain, fitting) if forms else plain
    if net is not plain and net.report:
        report = _joined(report, net.report)
    return net, report


def _search_and_fit(
    spec: SearchSpec, prior: Prior, fitting: dict[str, Any]
) -> tuple[BayesNet, Report]:
    if spec.cases.gappy.any():
        net, found = learn_with_gaps(spec, prior, **fitting)
        assert net.report
        report = net.report
    else:
        found = spec.search(spec.cases.counter)
        net = count_tables(spec.cases.counter, found.parents, prior)
        report = Report("counts", found.passes + 1, found.score, True, (found.score,))
    if found.dropped:
        note = f"weak arcs left out because they made exact inference costly: {found.dropped:,}"
        report = replace(report, notes=(*report.notes, note))
    return net, report


def _joined(earlier: Report, later: Report) -> Report:
    return replace(
        later,
        iterations=earlier.iterations + later.iterations,
        converged=earlier.converged and later.converged,
        notes=(*earlier.notes, *later.notes),
        details=earlier.details | later.details,
    )


@checks.public
def score(
    net: BayesNet, frame: Frame, name: str | Score = "bic", *, ess: float = 1.0, weights: Any = None
) -> float:
    """The score of a network's graph on a table, in natural logarithms. Higher is better.

    The network's own parameters play no part: every label counts as having a full table, and every
    number a normal regression of its own in each configuration of its labels.

    - `net`, `frame`: the network, and a table with a column for each of its variables.
    - `name`: "bic" (or "mdl"), "aic", "loglik", "k2", "bdeu" or a `Score`.
    - `ess`: the prior sample size of "bdeu".
    - `weights`: as for `learn`.
    """
    rule = score_of(name, ess)
    check_network(net)
    dataset = encode(frame, net.domain, weights=weights, indicators=net.indicators)
    counter = Counter(dataset)
    if counter.gappy.any() or not counter.weight:
        alone = counter.tables([(v,) for v in range(len(net.domain))])
        absent = [name for name, counts in zip(net.variables, alone) if not counts.any()]
        if absent:
            raise DataError(f"a graph cannot be scored with no observation of {listing(absent)}")
        basis = "drawn values" if net.numeric else "the rows that each family has"
        warn(f"the table has gaps, so the score is an estimate from {basis}")
    if net.numeric:
        from beliefnet.network.structure.mixed.conditional_score import score_graph

        return score_graph(dataset, net.parent_indices, rule)
    return Scorer(counter, rule).total(net.parent_indices)


def arc_confidence(frame: Frame, resamples: int = 100, **options: Any) -> ArcConfidence:
    """How often each arc comes back when the search is run on resamples of the table.

    An arc whose direction a resample cannot settle counts half each way.

    - `frame`: the table.
    - `resamples`: how many searches to run.
    - `options`: those of `learn` that concern the table, the score, the search and the constraints.
    """
    checks.keywords(options, (*OPTIONS, "resamples"), "arc_confidence")
    resamples = checks.whole(resamples, "resamples", 1)
    spec = SearchSpec.read(frame, options)
    dataset, search = _plain_search(spec)
    names, graphs = list(spec.constraints.names), []
    with progress.task("bootstrap", resamples) as advance:
        for number in range(resamples):
            graph = search(resample(dataset, spec.seed, number))
            known = [(a, b) for b, above in enumerate(graph) for a in above if spec.fixed[b, a]]
            graphs.append(EquivalenceClass.of(names, PDAG.of(graph, known)))
            advance()
    if spec.experiments:
        del names[spec.experiments.column]
    return ArcConfidence.among(names, graphs)


def _plain_search(spec: SearchSpec) -> tuple[Dataset, Callable[[Dataset], Parents]]:
    """The rows to resample, and the search for a graph in each resample."""
    if spec.experiments:
        from beliefnet.network.structure.interventional import ExperimentLearner

        learner = ExperimentLearner(spec)
        return learner.complete, learner.graph
    if not spec.dataset.numeric:
        return spec.dataset, lambda drawn: spec.search(Counter(drawn)).parents
    from beliefnet.network.structure.mixed_learning import MixedLearner

    return MixedLearner(spec).plain_search()
