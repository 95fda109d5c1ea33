"""The rules of a network, against values worked out on paper, and its file."""

import json
import zipfile
from dataclasses import replace

import numpy as np
import pytest
from networks import random_network, random_rows

from spikeldl.errors import FormatError
from spikeldl.network import (
    Affine,
    Encoding,
    Head,
    Layer,
    Network,
    encode,
    feature_range,
    load_network,
    measure_activity,
    save_network,
    simulate,
)
from spikeldl.network.integer import to_integers
from spikeldl.network.simulation import fire, trunk_outputs
from spikeldl.schema import Column, Schema


def paper_network():
    """One feature drives two neurons at x/10 and −x/10; each is one label's score."""
    zero, one = np.zeros(1), np.ones(1)
    layer = Layer(Affine(np.array([[0.1], [-0.1]]), np.zeros(2)))
    head = Head(Affine(np.eye(2), np.zeros(2)), key_width=0)
    return Network(Encoding(zero, one, zero, zero, zero), (layer,), head, Schema.unnamed(2), 4)


def test_leftover_charge_counts_towards_next_spike():
    potential, fired = np.zeros(1), []
    for _ in range(4):
        spikes, potential = fire(potential, np.array([0.75]))
        fired.append(bool(spikes[0]))
    assert fired == [False, True, True, True]


@pytest.mark.parametrize("schedule", ["count", "stepwise"])
def test_counts_round_the_rate_and_stop_at_the_steps(schedule):
    (counts,) = trunk_outputs(paper_network(), np.array([[1], [2], [7], [50]]), schedule)
    assert counts.tolist() == [[0, 0], [1, 0], [3, 0], [4, 0]]


def test_distribution_is_the_softmax_of_the_rates():
    odds = np.exp(3 / 4)
    expected = [[odds / (odds + 1), 1 / (odds + 1)]]
    np.testing.assert_allclose(simulate(paper_network(), np.array([[7]])), expected, rtol=1e-6)


def test_activity_counts_each_spike_once_for_each_weight_it_reaches():
    activity = measure_activity(paper_network(), np.array([[7], [1]]))
    assert (activity.spikes, activity.synaptic_ops, activity.firing_share) == (1.5, 3, 0.25)


def test_features_far_outside_the_training_range_stop_at_the_ends():
    for bent in (False, True):
        levels = encode(random_network(bent=bent).encoding, np.full((2, 12), [[-3e38], [3e38]]))
        assert np.isfinite(levels).all()
        assert (levels[0] < 63).all()
        assert (levels[1] > 63).all()


def test_layers_that_do_not_fit_are_refused():
    network = random_network()
    with pytest.raises(FormatError, match="do not fit"):
        replace(network, layers=network.layers[1:])


def test_saved_network_gives_the_same_answers(tmp_path):
    network, X = random_network(views=True, bent=True), random_rows(9)
    save_network(network, tmp_path / "snn.npz")
    loaded = load_network(tmp_path / "snn.npz")
    assert loaded.schema == network.schema
    assert np.array_equal(simulate(loaded, X, "stepwise"), simulate(network, X, "stepwise"))


def test_a_feature_may_have_several_inputs_and_a_level_for_its_gaps():
    zeros = np.zeros(4)
    encoding = Encoding([0, 0, 127, 0], [1, 2, 1, 0], *[zeros] * 3, [0, 1, 0, 1], [0, 9, 0, 127])
    levels = encode(encoding, np.array([[130, 4], [7, np.nan]]))
    assert levels.tolist() == [[127, 8, 3, 0], [7, 9, 0, 127]]
    assert feature_range(encoding).tolist() == [[0, 0], [254, 63.5]]


@pytest.mark.parametrize("projection", [None, 8])
def test_an_int8_mlp_answers_as_its_float_form_does(projection):
    mlp, X = random_network(n_steps=None, projection=projection), random_rows(200)
    gaps = np.abs(simulate(to_integers(mlp), X) - simulate(mlp, X))
    # Seven-bit activations move a degree by a few thousandths.
    assert 0 < gaps.mean() < 0.01 < 0.05 < simulate(mlp, X).std(axis=0).mean()


def test_a_projection_categories_and_roles_are_saved(tmp_path):
    network, X = random_network(projection=8, n_extra_inputs=3, gaps=(2,)), random_rows(9)
    columns = (Column("site", "category", "it holds text"),)
    schema = replace(network.schema, categories={1: ("north", "south")}, columns=columns)
    network, X[0, 2] = replace(network, schema=schema, densities=[0.5] * 5), np.nan
    save_network(network, tmp_path / "snn.npz")
    loaded = load_network(tmp_path / "snn.npz")
    assert (loaded.schema, loaded.densities) == (schema, (0.5,) * 5)
    assert np.array_equal(simulate(loaded, X), simulate(network, X))


def test_a_network_that_lost_an_array_is_refused(tmp_path):
    path = tmp_path / "snn.npz"
    save_network(random_network(), path)
    path.write_bytes(path.read_bytes().replace(b"layer2.shortcut", b"layer2.shortcuu"))
    with pytest.raises(FormatError, match="checksum"):
        load_network(path)


def test_truncated_and_foreign_files_are_refused(tmp_path):
    path = tmp_path / "snn.npz"
    save_network(random_network(), path)
    path.write_bytes(path.read_bytes()[:-100])
    with pytest.raises(FormatError, match="damaged"):
        load_network(path)
    np.savez(path, features=np.ones(3))
    with pytest.raises(FormatError, match="not a spikeldl network"):
        load_network(path)


def test_pickled_arrays_are_never_loaded(tmp_path):
    np.savez(tmp_path / "snn.npz", description=np.array([{"format": 1}], dtype=object))
    with pytest.raises(FormatError, match="allow_pickle"):
        load_network(tmp_path / "snn.npz")


def test_newer_file_asks_for_an_upgrade(tmp_path):
    description = json.dumps({"format": "spikeldl-network", "version": 99})
    np.savez(tmp_path / "snn.npz", description=np.array(description.encode()))
    with pytest.raises(FormatError, match="Upgrade"):
        load_network(tmp_path / "snn.npz")


def test_array_that_claims_more_than_its_file_holds_is_refused(tmp_path):
    header = {"descr": "<f8", "fortran_order": False, "shape": (10**15,)}
    with (
        zipfile.ZipFile(tmp_path / "snn.npz", "w") as archive,
        archive.open("description.npy", "w") as member,
    ):
        np.lib.format.write_array_header_1_0(member, header)
    with pytest.raises(FormatError, match="damaged"):
        load_network(tmp_path / "snn.npz")
