import time

import pytest
import torch

from spikeldl.errors import SettingError
from spikeldl.train.optim.loop import Plan, choose_device, seeded, train


def walk(validate, plan, interrupt_at=None, **options):
    """Train one weight, which Adam moves from 0 by exactly 1 in each epoch."""
    model = torch.nn.Linear(1, 1, bias=False)
    model.weight.data.zero_()

    def batch_loss(rows):
        if round(model.weight.item()) == interrupt_at:
            raise KeyboardInterrupt
        return -model.weight.sum()

    score = validate and (lambda: validate(model.weight.item()))
    try:
        train(model, batch_loss, 1, plan, validate=score, **options)
    except KeyboardInterrupt:
        assert interrupt_at is not None
    return model.weight.item()


def test_early_stopping_keeps_the_best_epoch_and_stops():
    seen = []
    weight = walk(lambda w: seen.append(w) or abs(w - 3), Plan(50, learning_rate=1, patience=2))
    assert weight == pytest.approx(3, abs=1e-3) and len(seen) == 5


def test_greedy_soup_averages_only_the_epochs_that_help():
    weight = walk(lambda w: abs(w - 3.4), Plan(6, learning_rate=1, soup=4))
    assert weight == pytest.approx(3.5, abs=1e-3)


def test_ctrl_c_leaves_the_best_state():
    weight = walk(lambda w: abs(w - 2), Plan(50, learning_rate=1), interrupt_at=6)
    assert weight == pytest.approx(2, abs=1e-3)


def test_a_deadline_that_has_passed_ends_after_one_update():
    assert walk(None, Plan(50, learning_rate=1), deadline=time.monotonic()) == pytest.approx(1)


def test_soap_learns_directions_of_very_different_size():
    with seeded(0):
        inputs = (
            torch.randn(256, 8) * torch.logspace(0, -1.5, 8) @ torch.linalg.qr(torch.randn(8, 8))[0]
        )
        model = torch.nn.Linear(8, 8)

        def batch_loss(rows):
            return (model(inputs) - inputs).square().mean()

        plan = Plan(150, learning_rate=0.1, one_cycle=True)
        train(model, batch_loss, 256, plan, preconditioned=[model.weight])
    assert (model.weight - torch.eye(8)).abs().max() < 0.05


def test_seeding_leaves_the_callers_random_state_alone():
    before = torch.get_rng_state()
    with seeded(1):
        torch.rand(3)
    assert torch.equal(before, torch.get_rng_state())


def test_a_missing_device_is_named():
    with pytest.raises(SettingError, match="no device 'tpu'"):
        choose_device("tpu")
