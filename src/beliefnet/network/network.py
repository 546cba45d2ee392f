"""The Bayesian network that users call.

Verbs that take or give a table import their modules when called, since Polars is slow to load.
"""

from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from itertools import accumulate
from typing import Any, Self

from beliefnet.core import checks, graph, text
from beliefnet.core.errors import BeliefnetError
from beliefnet.core.types import Floats, Frame, Names
from beliefnet.core.variable import Variable
from beliefnet.graphical.distribution import States
from beliefnet.inference.answers import Posterior
from beliefnet.inference.evidence import Given, by_name, read_value
from beliefnet.network import editing
from beliefnet.network.advice.advisable import Advisable
from beliefnet.network.advice.results import Explanation, Ranking
from beliefnet.network.parameters.priors import Prior
from beliefnet.network.queries import Memory

_QUICK = 128  # samples for a row, which add about 1% to the squared error of a filled number
_KEPT_INTERVENTIONS = 16  # each has its own plans, which take far longer to make than to run


@checks.public
class Network(Advisable):
    """A Bayesian network: named variables, and a conditional distribution for each.

    Build one from `Table`s, or get one from `load` or `learn`. It is immutable: `fit`, `update`,
    `replace` and `intervene` return a new one. `query`, `joint`, `most_probable` and `plan` ask
    about one case.

    The methods that answer for every row of a table share three arguments:

    - `frame`: the table, or its path. Each row has its own gaps, and a variable with no column is
      unobserved in all. A row of probability zero comes back null, and such rows are counted in
      one warning. pandas in gives pandas out; anything else gives Polars.
    - `memory`: the budget of exact inference, in bytes or as text such as "8GB".
    - `samples`: how many seeded samples a row takes if it has no closed form. None is as many as
      make it as accurate as `query`.
    """

    def _query_interval(self, level: float, targets: Names, given: Any, **how: Any) -> Posterior:
        from beliefnet.network.intervals import answers

        return answers.query(self, level, targets, given, **how)

    # Every row of a table

    def predict_proba(
        self,
        frame: Frame,
        targets: Names = None,
        *,
        memory: Memory = None,
        samples: int | None = None,
        interval: float | None = None,
    ) -> Frame:
        """A column "VAR=STATE" for each state of each target, or of every variable that has states.

        - `targets`: one name, or several. A named target's own column is not used as evidence.
        - `interval`: a level such as 0.95, as for `query`. The columns "VAR=STATE_low" and
          "VAR=STATE_high" then follow.
        - `frame`, `memory`, `samples`: see `Network`.
        """
        from beliefnet.network import rows

        budget = rows.Budget(memory, samples)
        if interval is None:
            return rows.predict_proba(self, frame, targets, budget)
        from beliefnet.network.intervals import answers

        return answers.predict_proba(self, interval, frame, targets, budget)

    def predict(
        self, frame: Frame, targets: Names, *, memory: Memory = None, samples: int | None = None
    ) -> Frame:
        """For each target given the other columns: its most probable state, or a number's mean.

        A number that may also be a word is text: the word, where that is likelier than any number.

        - `targets`: one name, or several. Their own columns are not used as evidence.
        - `frame`, `memory`, `samples`: see `Network`.
        """
        from beliefnet.network import rows

        return rows.predict(self, frame, targets, rows.Budget(memory, samples))

    def predict_interval(
        self,
        frame: Frame,
        targets: Names,
        level: float = 0.9,
        *,
        mean: bool = False,
        memory: Memory = None,
        samples: int | None = None,
    ) -> Frame:
        """Columns "VAR_low" and "VAR_high", that hold a number with probability `level`.

        - `targets`: one name, or several. Their own columns are not used as evidence.
        - `level`: between 0 and 1. Each tail holds half of the rest.
        - `mean`: whether to begin with what `predict` gives, which saves working it out again.
        - `frame`, `memory`, `samples`: see `Network`.
        """
        from beliefnet.network import rows

        budget = rows.Budget(memory, samples)
        return rows.predict_interval(self, frame, targets, level, mean, budget)

    def impute(
        self,
        frame: Frame,
        *,
        draws: int | None = None,
        seed: int | None = 0,
        memory: Memory = None,
        samples: int | None = _QUICK,
    ) -> Frame:
        """The table with its gaps filled. Variables that have no column become new columns.

        A number gets its expected value, and a label its most probable state. In a network of
        tables, a row's states are the most probable ones taken together.

        - `draws`: return a list of so many tables, whose gaps are drawn at random: multiple
          imputations. Each comes from another plausible version of the network, so they carry the
          uncertainty of its numbers too.
        - `seed`: for those draws. None takes a fresh one.
        - `frame`, `memory`, `samples`: see `Network`.
        """
        from beliefnet.network import rows

        if draws is None:
            return rows.impute(self, frame, rows.Budget(memory, samples))
        from beliefnet.network.imputation import imputations

        return imputations(self, frame, checks.whole(draws, "draws", 1), checks.seed(seed), memory)

    def anomalies(
        self, frame: Frame, *, memory: Memory = None, samples: int | None = _QUICK
    ) -> Frame:
        """Each row's "score", the "column" that fits the rest worst, and its "expected" value.

        The score is the log of how many times more probable a typical value would be in that cell.
        A value that the network has never seen counts as strange.

        - `frame`, `memory`, `samples`: see `Network`.
        """
        from beliefnet.network.anomalies import anomalies
        from beliefnet.network.rows import Budget

        return anomalies(self, frame, Budget(memory, samples))

    def log_likelihood(
        self, frame: Frame, *, memory: Memory = None, samples: int | None = None
    ) -> Floats:
        """The natural log of the probability of what each row observes; -inf if that is zero.

        Numbers count by their density.

        - `frame`, `memory`, `samples`: see `Network`.
        """
        from beliefnet.network import rows

        return rows.log_likelihood(self, frame, rows.Budget(memory, samples))

    def sample(
        self, rows: int, seed: int | None = 0, *, given: Given | None = None, memory: Memory = None
    ) -> Frame:
        """A Polars table of independent draws.

        A learned number has its column's type, rounding and range. A binned one is its bin.

        - `rows`: how many.
        - `seed`: the same one gives the same rows. None takes a fresh one.
        - `given`: evidence, as for `query`. The rows are then from the posterior.
        - `memory`: see `Network`.
        """
        from beliefnet.network.synthesis import sample

        return sample(self, checks.whole(rows, "rows"), seed, given, memory)

    def sample_tables(
        self, rows: int, *, seed: int | None = 0, given: Given | None = None, memory: Memory = None
    ) -> Iterator[Frame]:
        """The rows of `sample`, as tables that follow one another, so that any number will fit.

        - `rows`, `seed`, `given`, `memory`: as for `sample`.
        """
        from beliefnet.network.synthesis import draws, tables

        rows = checks.whole(rows, "rows")
        return tables(self, rows, draws(self, rows, seed, given, memory), given)

    # Learning

    def fit(
        self,
        frame: Frame,
        *,
        method: str = "auto",
        prior: Prior = None,
        fixed: Names = (),
        weights: Any = None,
        missing: Mapping[str, Names] | None = None,
        max_iter: int = 500,
        tol: float = 1e-8,
        restarts: int | None = None,
        seed: int | None = 0,
    ) -> Self:
        """The same graph with numbers learned from `frame`, and a `report`.

        A variable with no column is hidden. A `Normal` node keeps the shapes of its arrays, and an
        additive one its parents. The present numbers are only where the search starts; use
        `update` to keep them as evidence.

        - `frame`: the table, or its path.
        - `method`: "auto" counts complete data and uses EM otherwise; or "em"; or "gradient".
        - `prior`: the count added to each cell, or a mapping from variables to counts. By default
          each row of a table gets one case, spread evenly. 0 gives maximum likelihood.
        - `fixed`: variables whose distributions stay as they are.
        - `weights`: the name of a column, or an array, with a weight for each row.
        - `missing`: for columns whose gaps are not ignorable, what their absence depends on, such
          as `{"income": ["income", "age"]}`. Each gains a variable, here "income observed".
        - `max_iter`, `tol`: stop after this many passes from one start, or when a step gains less
          than `tol` times the size of the objective.
        - `restarts`: the number of starts, the present numbers among them. By default 10 if there
          are hidden variables, or else 1.
        - `seed`: for the random starts. None takes a fresh one.
        """
        from beliefnet.data.encoding import encode
        from beliefnet.network.parameters.fit import FitOptions, fit_network

        options = FitOptions(method, max_iter, tol, restarts, seed)
        net = editing.with_missingness(self, missing) if missing else self
        dataset = encode(frame, net.domain, weights=weights, indicators=net.indicators)
        return fit_network(net, dataset, prior=prior, fixed=checks.names(fixed), **vars(options))

    def update(
        self,
        frame: Frame,
        decay: float = 1.0,
        *,
        strength: float | None = None,
        fixed: Names = (),
        weights: Any = None,
    ) -> Self:
        """The network after these further rows. A label that is new becomes a new state.

        - `decay`: the counts so far are multiplied by this, once, before the rows are added.
        - `strength`: take each row of each table or term to rest on this many cases. By default
          that is the counts kept from learning, or 10 for a model that has none.
        - `frame`, `fixed`, `weights`: as for `fit`.
        """
        from beliefnet.network.parameters.update import update_network

        return update_network(self, frame, decay, strength, checks.names(fixed), weights)

    def personalise(
        self,
        history: Frame,
        adapt: Names = None,
        *,
        by: str | None = None,
        strength: float | None = None,
        decay: float | None = None,
    ) -> Self:
        """This population model, adapted to one person's rows, given oldest first.

        The person is shrunk towards the population by an amount that their rows choose. Carry on
        with `update`.

        - `history`: the table of those rows, or its path.
        - `adapt`: the variables whose distributions may change; by default, all.
        - `by`: the column that says whose each row is. Everyone is then adapted to at once, and
          that column becomes a parent of the adapted variables.
        - `strength`: let each row of each table or term count as this many of a person's own rows.
        - `decay`: a row counts this much less than the same person's next one. By default one
          person's rows choose how fast their leaning fades, and nothing else fades.
        """
        from beliefnet.network import people

        return people.personalise(self, history, adapt, by, strength, decay)

    # Advice. From tables it is exact, and past `memory` raises `TooLarge`. With numbers or wide
    # additive nodes it may be sampled, and then says so and gives its errors.

    def recommend(
        self,
        options: Names,
        outcome: Given | str,
        given: Given | None = None,
        *,
        by: str = "auto",
        utilities: float | Mapping[Any, float] | None = None,
        costs: Mapping[Any, float] | None = None,
        interval: float | None = None,
        top: int | None = None,
        memory: Memory = None,
    ) -> Ranking:
        """Rank the states of a variable by the probability of the wanted `outcome`, or its worth.

        - `options`: the variable to choose a state of. It may be the item, or, with the item given,
          the person or the situation. Several variables give their combinations. Options that the
          evidence rules out are not listed.
        - `outcome`: what is wanted, such as `{"cured": "yes"}`. For a number it is a range; or
          "high" or "low", to rank by its mean.
        - `by`: "intervention" for what you can set, or "conditioning" for people and situations.
          "auto" sets an option that has causes and can cause the outcome. The ranking says which.
        - `utilities`: the worth of the outcome, or of a unit of its mean. Or the worth of each
          state, and then `outcome` is the name of that variable.
        - `costs`: of some options, in the same unit.
        - `top`: list only so many of the best.
        - `given`, `interval`, `memory`: as for `query`.
        """
        from beliefnet.network.advice.recommending import Request, recommend

        request = Request.read(self, options, outcome, by_name(given), utilities, costs, memory)
        return recommend(self, request, by, interval, top)

    def next_questions(
        self,
        target: str,
        given: Given | None = None,
        *,
        among: Names = None,
        top: int | None = None,
        memory: Memory = None,
    ) -> Ranking:
        """Rank the unobserved variables by the bits that each is expected to tell of `target`.

        - `target`: the variable that you want to know.
        - `among`: the variables that can be asked about; by default, all.
        - `top`: list only so many of the best.
        - `given`, `memory`: as for `query`.
        """
        from beliefnet.network.advice.verbs import next_questions

        return next_questions(self, target, by_name(given), among, top, memory)

    def explain(
        self,
        target: str,
        given: Given | None = None,
        *,
        state: Any = None,
        top: int | None = 10,
        memory: Memory = None,
    ) -> Explanation:
        """How far each finding moved P(target = state), and the `top` entries that it hangs on.

        Entries of exactly 0 or 1 count as structure. If the target is an additive node,
        `contributions` gives the answer as a sum.

        - `target`: the variable whose answer is explained.
        - `state`: by default the most probable. For a number, a range or a word; by default its
          mean is explained.
        - `top`: how many entries to list, or None for all.
        - `given`, `memory`: as for `query`.
        """
        from beliefnet.network.advice.verbs import explain

        return explain(self, target, by_name(given), state, top, memory)

    # The graph

    def rename(self, names: Mapping[str, str]) -> Self:
        """The same network with other names for some variables. `names` is `{"old": "new"}`."""
        names = {self.variable(old).name: new for old, new in by_name(names, "names").items()}
        others = (editing.renamed(other, names) for other in self.resamples)
        return editing.renamed(self, names).with_resamples(others)

    def remove(self, names: Names) -> Self:
        """The network without the variables in `names`. The others keep their probabilities.

        For that, a variable's children become tables, and gain its parents and arcs among them.
        """
        return editing.without(self, names)

    def with_hidden(self, name: str, states: int | States, children: Names) -> Self:
        """The network with a new variable, which has no column, for `fit` to learn.

        - `name`: that of the new variable.
        - `states`: its labels, or how many it has.
        - `children`: the variables that it becomes a parent of. Each must be a full table, a
          `Softmax` or a number.
        """
        return editing.with_hidden(self, name, states, children)

    def intervene(self, do: Given) -> Self:
        """The network with each variable in `do` cut from its parents, and set to its value."""
        settings = by_name(do, "do").items()
        values = frozenset((self.index(n), read_value(self.variable(n), x)) for n, x in settings)
        cut = self._interventions.get(values)
        if cut is None:
            if len(self._interventions) >= _KEPT_INTERVENTIONS:
                self._interventions.clear()
            constants = (editing.constant(self.domain[v], *value) for v, value in values)
            cut = self._interventions[values] = self.replace(*constants)
        return cut

    @cached_property
    def _interventions(self) -> dict[frozenset[tuple[int, tuple[int, float]]], Self]:
        return {}

    def markov_blanket(self, name: str) -> tuple[str, ...]:
        """The variables that, once known, make all others irrelevant to `name`."""
        blanket = graph.markov_blanket(self.parent_indices, self.index(name))
        return tuple(self.variables[v] for v in sorted(blanket))

    def d_separated(self, first: Names, second: Names, given: Names = ()) -> bool:
        """Whether the graph alone makes `first` and `second` independent once `given` is known."""
        sources, sinks, observed = map(self.positions, (first, second, given))
        both = set(observed) & {*sources, *sinks}
        if both:
            raise BeliefnetError(f"{self.variables[min(both)]!r} is both asked about and given")
        return graph.d_connected(self.parent_indices, sources, observed).isdisjoint(sinks)

    def describe(self, name: str) -> str:
        """The distribution of the variable `name`, as a table for people."""
        return self.distribution(name).describe(self.parent_variables(name))

    def __str__(self) -> str:
        title = f"{text.plain(self.name)}: " if self.name else ""
        size = f"{len(self.domain):,} variables, {len(self.arcs):,} arcs"
        rows = [
            [d.name, _brief(d.parents, 70) or "-", _brief(_values(d.variable))]
            for d in self.distributions
        ]
        table = text.columns([["variable", "parents", "states"], *rows])
        return f"{title}{size}, {self.free_parameters:,} free parameters\n{table}"


def _values(variable: Variable) -> list[str]:
    first = f"a {variable.unit}" if variable.numeric else str(variable.states[0])
    return [first, *map(str, variable.states[1:])]


def _brief(names: Sequence[str], room: int = 50) -> str:
    ends = accumulate(len(name) + 2 for name in names)
    shown = max(1, sum(end - 2 <= room for end in ends))
    return ", ".join(names[:shown]) + (f", ... ({len(names)})" if shown < len(names) else "")
