"""First-order programs

The folder data is synthetic (`bn.examples.folders`: 500 documents, 11 folders, 12 tasks, three
irrelevant dates). Recovery counts the seeds for which refinement keeps exactly `t.id, r.id` and
`s.folder`; its rows for CBIC span 4 to 50 tasks. The poster's experiment is ten-fold
cross-validation with refinement by CBIC inside each fold. Cora holds out papers 0, 5, 10, ... and
uses citations alone. UW-CSE scores every student and professor pair of each of its five test folds,
beside scikit-learn's logistic regression on the same counts and attributes. The NoisyOR was the
best of four tried on these folds, so a small lead means nothing. The Logistic one adds the years
in the programme and each person's count of papers. Scaling times `fit` from frames,
grounding included. ProbLog learns the same noisy-OR program with `run_lfi` and its bundled
compiler, from an example for each item, which is faster than from one large example.
"""

import warnings
from collections import Counter
from collections.abc import Iterator

import numpy as np
import polars as pl

import beliefnet as bn
from benchmarks.harness import Figure, Speed, data, measure

TRUE = [("t.id", "r.id"), ("s.folder",)]
RELEVANT = """WeightedMean {
  If {task(t), doc(d), role(d, r, t)} then t.id, r.id Qinf (Mean) d.folder
  If {doc(s), doc(d), source(s, d)} then s.folder Qinf (Mean) d.folder
}"""
CORA = """WeightedMean {
  If {paper(p), paper(q), cites(p, q)} then q.topic Qinf (Mean) p.topic
  If {paper(p), paper(q), cites(q, p)} then q.topic Qinf (Mean) p.topic
}"""
ADVISING = """NoisyOR {
  If {student(s), professor(p), not tempadvisedby(s, _), publication(t, s), publication(t, p)}
    then s.inphase Qinf (NoisyOR) advisedby(s, p)
  If {student(s), professor(p), not tempadvisedby(s, _), ta(c, s, q), taughtby(c, p, q)}
    then s.inphase Qinf (NoisyOR) advisedby(s, p)
  If {student(s), professor(p), not tempadvisedby(s, _)}
    then s.inphase, p.hasposition Qinf (Mean) advisedby(s, p)
}"""
ADDING = """Logistic {
  If {student(s), professor(p), not tempadvisedby(s, _), publication(t, s), publication(t, p)}
    then Qinf (Logistic) advisedby(s, p)
  If {student(s), professor(p), not tempadvisedby(s, _), ta(c, s, q), taughtby(c, p, q)}
    then Qinf (Logistic) advisedby(s, p)
  If {student(s), professor(p), not tempadvisedby(s, _)}
    then s.inphase, s.yearsinprogram, p.hasposition Qinf advisedby(s, p)
  If {student(s), professor(p), publication(t, s)} then count(t) Qinf advisedby(s, p)
  If {student(s), professor(p), publication(t, p)} then count(t) Qinf advisedby(s, p)
}"""
ALARMS = "NoisyOR { If {item(i), event(i, k, e)} then k.id Qinf (NoisyOR) i.alarm }"


def _influents(program: bn.Program) -> list[tuple[str, ...]]:
    return [statement.influents for statement in program.statements]


def _recovery() -> Iterator[Figure]:
    prior, seeds = bn.examples.folders_program(), range(20)
    pairs = []
    for seed in seeds:
        facts = bn.examples.folders(seed=seed)
        pairs.append((prior.refine(facts), prior.refine(facts, search="exhaustive")))
    found = sum(_influents(climbed) == TRUE for climbed, _ in pairs)
    yield Figure("recovery of the true program", f"{found} of 20 seeds", "18", found >= 18)
    same = sum(climbed.blocks == best.blocks for climbed, best in pairs)
    fits = np.mean([[model.report.details["fits"] for model in pair] for pair in pairs], axis=0)
    yield Figure(
        "hill climbing finds the exhaustive optimum",
        f"{same} of 20 seeds, in {fits[0]:.0f} fits",
        f"18, in fewer than exhaustive search's {fits[1]:.0f}",
        bool(same >= 18 and fits[0] < fits[1]),
    )
    many = [prior.refine(bn.examples.folders(folders=200, tasks=80, seed=s)) for s in range(5)]
    kept = sum(_influents(model)[1] == TRUE[1] for model in many)
    yield Figure("s.folder kept with 200 folders", f"{kept} of 5 seeds", "5", kept == 5)


def _penalties() -> Iterator[Figure]:
    prior = bn.examples.folders_program()
    worlds = [bn.examples.folders(tasks=t, seed=s) for t in (4, 12, 25, 50) for s in range(5)]
    choices = [("cbic", kappa) for kappa in (0.02, 0.05, 0.25, 1)]
    for score, penalty in [*choices, ("bdeu", 1), ("held-out", 1)]:
        found = sum(
            _influents(prior.refine(w, score=score, penalty=penalty)) == TRUE for w in worlds
        )
        yield Figure(f"recovery by {score}, penalty {penalty}", f"{found} of {len(worlds)}")


def _poster() -> Iterator[Figure]:
    facts = bn.examples.folders()
    priors = {"without": bn.Program.parse(RELEVANT), "with": bn.examples.folders_program()}
    for dates, prior in priors.items():
        for search in ("exhaustive", "hill-climb", None):
            options = {"search": search, "score": "cbic"} if search else {}
            held = prior.held_out(facts, folds=10, **options)
            ranks = [*held.ranks[:5], held.ranks[5:].sum()]
            yield Figure(
                f"poster's experiment, {dates} dates, {search or 'not refined'}",
                f"mean reciprocal rank {held.mean_reciprocal_rank:.3f}; at ranks 1 to 5 and "
                f"lower: {', '.join(f'{count:.0f}' for count in ranks)}",
            )


def _cora() -> Iterator[Figure]:
    papers, topics = np.loadtxt(data("relational/cora/cora_labels.txt"), int).T
    held = papers % 5 == 0
    known = pl.Series(topics).scatter(np.flatnonzero(held), None)
    cites = bn.Source(data("relational/cora/cora_edgelist.txt"), header=False)
    facts = bn.Facts({"paper": pl.DataFrame({"id": papers, "topic": known}), "cites": cites})
    model = bn.Program.parse(CORA).fit(facts, pseudo_likelihood=True)
    with warnings.catch_warnings(action="ignore", category=bn.BeliefnetWarning):
        accuracy = float((model.predict(facts)["topic"].to_numpy() == topics[held]).mean())
    yield Figure("Cora accuracy", f"{accuracy:.3f}", "0.87", accuracy >= 0.87)


def _features(facts: bn.Facts) -> tuple[list[dict[str, object]], list[bool]]:
    """What the program reads, for each student and professor, in the order of its cases."""
    rows = {name: table.rows() for name, table in facts.items()}
    papers = Counter(
        (s, p) for t, s in rows["publication"] for u, p in rows["publication"] if t == u
    )
    courses = Counter(
        (s, p) for c, s, q in rows["ta"] for d, p, r in rows["taughtby"] if (c, q) == (d, r)
    )
    phase, position = dict(rows["inphase"]), dict(rows["hasposition"])
    pairs = [(s, p) for (s,) in rows["student"] for (p,) in rows["professor"]]
    temporary, advised = dict(rows["tempadvisedby"]), set(rows["advisedby"])
    features = [
        {
            "papers": papers[s, p],
            "courses": courses[s, p],
            "temporary": s in temporary,
            "phase": phase.get(s, "?"),
            "position": position.get(p, "?"),
        }
        for s, p in pairs
    ]
    return features, [pair in advised for pair in pairs]


def _uwcse() -> Iterator[Figure]:
    from sklearn import feature_extraction, linear_model, metrics, pipeline

    measures = {
        "area under ROC": metrics.roc_auc_score,
        "average precision": metrics.average_precision_score,
        "log loss": metrics.log_loss,
    }
    scores = []
    for fold in range(1, 6):
        train, test = (
            bn.Facts(data(f"relational/uwcse/fold{fold}/{it}")) for it in ("train", "test")
        )
        program = bn.Program.parse(ADVISING)
        held, refined = (it.held_out(test) for it in (program.fit(train), program.refine(train)))
        steps = feature_extraction.DictVectorizer(), linear_model.LogisticRegression(max_iter=1000)
        features, truth = _features(test)
        assert held.truth.tolist() == truth
        theirs = pipeline.make_pipeline(*steps).fit(*_features(train)).predict_proba(features)
        adding = bn.Program.parse(ADDING).refine(train).held_out(test)
        answers = held.probabilities, refined.probabilities, adding.probabilities, theirs
        scores.append([[m(truth, p[:, 1]) for p in answers] for m in measures.values()])
    means = np.mean(scores, axis=0)
    for name, (whole, pruned, added, peer) in zip(measures, means):
        ours = f"NoisyOR {whole:.3f} as written, {pruned:.3f} refined; Logistic {added:.3f}"
        yield Figure(f"UW-CSE advisedby, {name}", ours, f"logistic regression {peer:.3f}")
    whole, pruned, added, _ = means[0]
    reference = f"as written {whole:.4f}"
    yield Figure(
        "UW-CSE, refining does not lose", f"{pruned:.4f}", reference, bool(pruned >= whole)
    )
    yield Figure("UW-CSE, area under ROC of Logistic", f"{added:.4f}", "0.92", bool(added >= 0.92))


def _scaling() -> Iterator[Figure]:
    program, runs = bn.Program.parse(RELEVANT), []
    program.fit(bn.examples.folders())
    for documents in (52_000, 520_000):
        tables = dict(bn.examples.folders(documents))
        timing = measure(lambda tables=tables: program.fit(tables), budget=1.5)
        runs.append((tables["role"].height + tables["source"].height, timing))
    (few, small), (many, large) = runs
    for name, a, b in (
        ("time", small.seconds, large.seconds),
        ("memory", small.peak_mb, large.peak_mb),
    ):
        amounts = f"{a:.3f} s, {b:.3f} s" if name == "time" else f"{a:.0f} MB, {b:.0f} MB"
        name = f"{name} to fit {few:,} and {many:,} instances"
        yield Figure(name, f"{amounts}: {b / a:.1f}x", "about 10x; at most 15x", b / a <= 15)


def _problog() -> Iterator[Speed]:
    from problog.learning.lfi import run_lfi
    from problog.logic import Constant, Term
    from problog.program import PrologString

    rng, count = np.random.default_rng(0), 200
    items, kinds = rng.integers(count, size=2 * count), rng.integers(3, size=2 * count)
    off = np.full(count, 0.9)
    np.multiply.at(off, items, 1 - np.array([0.2, 0.4, 0.7])[kinds])
    alarms = rng.random(count) > off
    events = pl.DataFrame({"item": items, "kind": kinds, "event": range(len(items))})
    tables = {"item": pl.DataFrame({"id": range(count), "alarm": alarms}), "event": events}
    ours = measure(lambda: bn.Program.parse(ALARMS).fit(tables))
    lines = [f"t(0.5)::fires{k}(E). alarm(I) :- event(I, {k}, E), fires{k}(E)." for k in range(3)]
    lines += ["t(0.5)::leak(I). alarm(I) :- leak(I).", *(f"event{row}." for row in events.rows())]
    examples = [[(Term("alarm", Constant(i)), bool(on))] for i, on in enumerate(alarms)]
    peer = measure(lambda: run_lfi(PrologString("\n".join(lines)), examples, min_improv=1e-3))
    strengths, leak = ours.result.table(0).sort("k.id"), ours.result.parameters[0].weights[1]
    np.testing.assert_allclose([*strengths["alarm=True"], leak], peer.result[1], atol=0.03)
    yield Speed(f"learn a noisy-OR program, {count} items", ours, {"ProbLog": peer}, 100)


def run(only: str) -> Iterator[Speed | Figure]:
    for case in (_recovery, _penalties, _poster, _cora, _uwcse, _scaling, _problog):
        if only in case.__name__:
            yield from case()
