"""The paper's SNN is put beside both forms of each MLP."""

import pytest
from networks import random_network, random_rows

from spikeldl.metrics import kl
from spikeldl.network import simulate
from tools.speed.paper import compare


def test_each_form_is_scored_and_counted_for_itself():
    X, snn, mlp = random_rows(32), random_network(), random_network(n_steps=None, projection=8)
    D = simulate(snn, X)
    own, dense, skipping = rows = compare({"snn": snn, "mlp": mlp}, X, D, turn_s=0)
    assert float(own["Test KL"]) == 0
    assert dense["Test KL"] == skipping["Test KL"]
    assert float(dense["Test KL"]) == pytest.approx(kl(D, simulate(mlp, X)), rel=0.05)
    assert len({row["cortex-a72"] for row in rows}) == 3
