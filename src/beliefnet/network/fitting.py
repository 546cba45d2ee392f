"""Learning a network's numbers from a table, and revising them as more rows arrive."""

from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from beliefnet.core import arrays
from beliefnet.core.errors import ModelError, listing, warn
from beliefnet.core.types import Frame
from beliefnet.core.variable import Variable
from beliefnet.graphical.bayes import BayesNet
from beliefnet.graphical.distribution import Distribution, States
from beliefnet.graphical.table import Table
from beliefnet.network.asking import Names

if TYPE_CHECKING:
    from beliefnet.network.parameters.priors import Prior


class Fitting(BayesNet):
    """Every row is used, whatever its gaps."""

    def fit(
        self,
        frame: Frame,
        *,
        method: str = "auto",
        prior: "Prior" = None,
        fixed: Names = (),
        weights: Any = None,
        missing: Mapping[str, Names] | None = None,
        max_iter: int = 500,
        tol: float = 1e-8,
        restarts: int | None = None,
        seed: int = 0,
    ) -> Self:
        """The same graph with numbers learned from `frame`, and a `report`.

        A variable with no column is hidden. The present numbers are only where the search starts;
        use `update` to keep them as evidence.

        method: "auto" counts complete data and uses EM otherwise; or "em"; or "gradient".
        prior: the count added to each cell, or a mapping from variables to counts. By default
            each row of a table gets one case, spread evenly. 0 gives maximum likelihood.
        fixed: variables whose distributions stay as they are.
        weights: the name of a column, or an array, with a weight for each row.
        missing: for columns whose gaps are not ignorable, what their absence depends on, such as
            `{"income": ["income", "age"]}`. Each gains a variable, here "income observed".
        max_iter, tol: stop after this many passes from one start, or when a step gains less
            than `tol` times the size of the objective.
        restarts: the number of starts, the present numbers among them. By default 10 if there
            are hidden variables, or else 1.
        """
        from beliefnet.data.encoding import encode
        from beliefnet.network.parameters.fit import fit_network

        net = self._with_indicators(missing) if missing else self
        dataset = encode(frame, net.domain, weights=weights, indicators=net.indicators)
        return fit_network(
            net, dataset, method=method, prior=prior, fixed=_names(fixed), max_iter=max_iter,
            tol=tol, restarts=restarts, seed=seed,
        )  # fmt: skip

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

        decay: the counts so far are multiplied by this, once, before the rows are added.
        strength: take each row of each table to rest on this many cases. By default that is the
            counts kept from learning, or 10 for a model that has none.
        fixed, weights: as for `fit`.
        """
        from beliefnet.data.encoding import encode, extend
        from beliefnet.network.parameters import update

        update.check_strength(strength)
        fixed = _names(fixed)
        old = update.extensible(self, fixed)
        found = extend(frame, [replace(variable, learned=True) for variable in old])
        grown = [replace(a, states=b.states) for a, b in zip(old, found) if a.states != b.states]
        for variable in grown:
            if not variable.learned:  # its states were declared, so this may be a misspelling
                new = variable.states[len(self.states(variable.name)) :]
                warn(f"{variable.name!r} has gained states that were not declared: {listing(new)}")
        net = update.widened(self, grown, strength) if grown else self
        dataset = encode(frame, net.domain, weights=weights, indicators=net.indicators)
        return update.update_network(net, dataset, decay=decay, strength=strength, fixed=fixed)

    def with_hidden(self, name: str, states: int | States, children: Names) -> Self:
        """The network with a new parent of these variables, for `fit` to learn.

        `states` are its labels, or how many it has. The children must have full tables.
        """
        if name in self.variables:
            raise ModelError(f"the network already has a variable {name!r}")
        labels = range(states) if isinstance(states, int | np.integer) else states
        hidden = labels if isinstance(labels, Variable) else Variable(name, labels)  # type: ignore[arg-type]
        size = len(hidden.states)
        tables: list[Distribution] = [Table(name, hidden, np.full(size, 1 / size))]
        tables += [self.distribution(child).with_parent(hidden) for child in _names(children)]
        return self.replace(*tables)

    def _with_indicators(self, missing: Mapping[str, Names]) -> Self:
        """With a variable for whether each of these is observed, given what that depends on."""
        if not isinstance(missing, Mapping):
            raise ModelError(
                'missing must map a variable to what its absence depends on: {"income": ["income"]}'
            )
        tables, indicators = {d.name: d for d in self.distributions}, dict(self.indicators)
        for name, causes in missing.items():
            self.index(name)
            flag = indicators.setdefault(name, f"{name} observed")
            if flag in self.variables and name not in self.indicators:
                raise ModelError(f"the indicator of {name!r} cannot be added: {flag!r} exists")
            parents = _names(causes)
            shape = [*(len(self.states(parent)) for parent in parents), 2]
            arrays.check_table_size(flag, shape)
            states = tables[flag].variable if flag in tables else ("missing", "observed")
            tables[flag] = Table(flag, states, np.full(shape, 0.5), parents)
        return type(self)(tables.values(), self.name, indicators)


def _names(names: Names | None) -> list[str]:
    return [names] if isinstance(names, str) else [] if names is None else list(names)
