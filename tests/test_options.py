"""Options are checked alike, by every kind of model."""

import inspect

import numpy as np
import pytest

import beliefnet as bn

STAY = [[0.9, 0.1], [0.2, 0.8]]
NET = bn.Network([bn.Table("a", [0, 1], [0.5, 0.5]), bn.Table("b", [0, 1], STAY, ["a"])])
MODELS = {
    "network": NET,
    "hmm": bn.HMM([0.5, 0.5], STAY, bn.Gaussian([0, 3], [1, 1])),
    "dynamic": bn.DynamicNetwork(NET.distributions[:1], [bn.Table("a", [0, 1], STAY, ["a[t-1]"])]),
    "kalman": bn.LinearGaussian.local_level(),
}
every_model = pytest.mark.parametrize("model", MODELS.values(), ids=MODELS)


def drawn(model, size, **options):
    sample = model.sample(size, **options)
    return getattr(sample, "observations", sample)


@every_model
def test_a_count_may_be_written_as_a_float(model):
    assert np.array_equal(drawn(model, 1e3), drawn(model, 1000))
    with pytest.raises(bn.BeliefnetError, match="whole number"):
        model.sample(2.5)


@every_model
def test_no_seed_is_a_fresh_one(model):
    assert not np.array_equal(drawn(model, 200, seed=None), drawn(model, 200, seed=None))


@every_model
def test_a_fit_takes_the_same_options(model):
    data = drawn(model, 200)
    assert model.fit(data, restarts=0, max_iter=1e3, seed=None).report.converged
    for wrong in ({"restarts": -1}, {"max_iter": 0.5}, {"seed": "x"}, {"tol": -1}):
        with pytest.raises(bn.BeliefnetError, match=next(iter(wrong))):
            model.fit(data, **wrong)


@every_model
def test_a_result_that_cannot_fit_is_refused(model):
    with pytest.raises(bn.TooLarge):
        model.sample(10**13)
    if model is not NET:
        with pytest.raises(bn.TooLarge):
            model.forecast(drawn(model, 5), 10**13)


HOOKS = ("with_parts", "with_numbers", "case")  # which subclasses write, and the package calls


def is_method(member):
    return inspect.isfunction(member) or inspect.ismethod(member)


def public_calls():
    for name in bn.__all__:
        thing = getattr(bn, name)
        if inspect.isfunction(thing):
            yield name, thing
        elif inspect.isclass(thing) and not issubclass(thing, Exception):
            if not inspect.isabstract(thing):
                yield name, thing
            for member, call in inspect.getmembers(thing, is_method):
                own = member[0] != "_" and member not in HOOKS
                if own and call.__module__.startswith("beliefnet"):
                    yield f"{name}.{member}", call


def test_an_unknown_keyword_is_our_own_error():
    raw = []
    for name, call in public_calls():
        parameters = inspect.signature(call).parameters.values()
        if any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters):
            continue
        if all(parameter.default is parameter.empty for parameter in parameters):
            continue  # it has no options to misspell
        with pytest.raises(TypeError) as caught:
            call(nonsense=1)
        if not isinstance(caught.value, bn.UnknownName):
            raw.append(name)
    assert raw == []


@pytest.mark.parametrize(
    "call",
    [
        lambda rows, **options: bn.learn(rows, **options),
        lambda rows, **options: bn.arc_confidence(rows, **options),
        lambda rows, **options: bn.DynamicNetwork.learn(rows, **options),
        lambda rows, **options: bn.evaluate(NET, rows, **options),
        lambda rows, **options: bn.cross_validate(bn.learn, rows, **options),
        lambda rows, **options: bn.draw(NET, **options),
    ],
)
def test_options_that_are_passed_on_are_checked_too(call):
    with pytest.raises(bn.BeliefnetError, match="nonsense"):
        call(NET.sample(50), nonsense=1)
