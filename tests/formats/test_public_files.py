"""Files that other tools wrote."""

import json

import numpy as np
import pytest
from numpy.testing import assert_allclose

import beliefnet as bn
from beliefnet import formats
from beliefnet.core import files

pytestmark = pytest.mark.filterwarnings("ignore::beliefnet.BeliefnetWarning")

EQUATION = "is an equation node"
REFUSED = {
    "agrum_dBN.bif": "'lasubt_1' is given a second table",
    "agrum_carpo.bifxml": "of 'N5' sums to 0",
    "agrum_BNUAIReader_file3.uai": "of '5' sums to 0.8",
    "rnetica_DiBelloSamejimaExample.dne": "'Skill' has no table",
    "makebelieve_Continuous_Test.xdsl": EQUATION,
    "smile_tutorial8.xdsl": EQUATION,
}


@pytest.fixture
def samples(shared):
    paths = sorted((shared / "formats").glob("*/*"))
    return [path for path in paths if path.suffix not in (".evid", ".query", ".MAR")]


def marginal(net, name):
    """By einsum over the variable and its ancestors."""
    members = [name]
    for member in members:
        members += [parent for parent in net.parents(member) if parent not in members]
    operands = []
    for member in members:
        operands += [net.table(member), [members.index(v) for v in (*net.parents(member), member)]]
    return np.einsum(*operands, [0], optimize=("greedy", 10**8))


def test_every_sample_loads_or_is_refused_for_a_known_reason(samples):
    for path in samples:
        if path.name in REFUSED:
            with pytest.raises(bn.FormatError, match=rf"line \d+: .*{REFUSED[path.name]}"):
                bn.load(path)
        else:
            assert str(bn.load(path))


def as_pyagrum_reads_xdsl(net):
    """It varies the first parent fastest, where GeNIe varies the last."""
    return bn.Network(
        bn.Table(
            d.name,
            d.states,
            d.probabilities.reshape(*d.probabilities.shape[-2::-1], -1),
            d.parents[::-1],
        )
        for d in net.distributions
    )


def test_marginals_match_pyagrum(shared):
    expected = json.loads((shared / "formats/expected_marginals.json").read_text(encoding="utf-8"))
    for file, marginals in expected.items():
        net = bn.load(shared / "formats" / file)
        net = as_pyagrum_reads_xdsl(net) if file.endswith(".xdsl") else net
        assert set(net.variables) == set(marginals)
        for name, probabilities in marginals.items():
            assert_allclose(marginal(net, name), probabilities, atol=1e-6, err_msg=file)


def test_genie_tutorial_has_the_documented_order_of_parents(shared):
    text = files.read_text(shared / "formats/xdsl/smile_tutorial6.xdsl")
    rain = formats.read(text, ".xdsl").arguments[1][1]
    assert rain.parents == ("location", "Rain[t-1]")
    assert rain.probabilities[1, 0, 0] == 0.001  # in the Sahara, after rain


# Alarm is in circulation with more than one set of tables.
COPIES = {
    "networks/asia.bif.gz": [
        "bif/agrum_asia2.bif", "bif/agrum_asia_bool.bif", "xmlbif/javabayes_ASIA.XML",
        "xmlbif/unbbayes_asia_XMLBIF5.xml", "net/unbbayes_ChestClinicNetica.net",
        "dne/unbbayes_01_-_ChestClinic.dne", "uai/agrum_asia.uai",
    ],
    "networks/alarm.bif.gz": ["net/agrum_alarm.net", "dsc/causaliq_alarm.dsc"],
    "formats/net/unbbayes_alarm.net": [
        "bif/javabayes_ALARM.BIF", "xmlbif/javabayes_alarm.xml03", "dne/javabayes_alarm.dnet",
    ],
}  # fmt: skip


@pytest.mark.parametrize(("original", "copy"), [(o, c) for o in COPIES for c in COPIES[o]])
def test_copies_agree_across_dialects(original, copy, shared):
    def profile(path):
        """Names and the order of states differ between the copies."""
        net = bn.load(path)
        return sorted(p for v in net.variables for p in marginal(net, v))

    assert_allclose(profile(shared / "formats" / copy), profile(shared / original), atol=1e-6)


def test_damaged_samples_load_or_are_refused(samples, mutations, tmp_path):
    refused = 0
    for path in samples:
        if path.stat().st_size < 10_000:
            for data in mutations(path.read_bytes(), 10):
                (tmp_path / path.name).write_bytes(data)
                try:
                    bn.load(tmp_path / path.name)
                except bn.BeliefnetError:
                    refused += 1
    assert refused > 100
