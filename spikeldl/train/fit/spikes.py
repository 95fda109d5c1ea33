"""From the chosen shape to a spiking network that fires as rarely as the accuracy budget allows."""

from dataclasses import replace

from spikeldl.network import Network, simulate
from spikeldl.train.fit.search import Candidate, Choice, Search
from spikeldl.train.fit.trainer import Trainer
from spikeldl.train.fit.training_set import TrainingSet, synthetic_set
from spikeldl.train.fit.validation import observed_kl
from spikeldl.train.spiking.sparsity import drop_silent

# The training after the conversion, as a share of the ANN's.
TUNING = 0.15
# The activity penalty weighs one price (`Search.price`) for so many weights that spikes can skip,
# up to a limit. A small net has no neurons to spare. In later stages the weight grows.
_WEIGHTS_A_PRICE, _MOST_PRICES, _STAGES = 2_000, 60, (1, 3, 9)
# Twice the steps cost the engine a few percent, so they must gain this share of a price.
_STEP_PRICE = 0.2
_COMPARED_ROWS = 1_024


def choose_ann(search: Search, plain: Candidate) -> Choice:
    """Train the chosen shape again under the activity penalty, or a milder one if it costs much."""
    tried = []
    if search.trainer.recipe.penalise_ann and (penalty := _penalty(search, plain)):
        for weight in (penalty, penalty / 3):
            tried.append(search.train(plain.shape, weight))
            if _is_within(search, tried[-1], plain):
                return Choice(tried[-1], tuple(tried))
    return Choice(plain, tuple(tried))


def choose_snn(search: Search, plain: Candidate, ann: Candidate) -> Choice:
    """Convert `ann`, then tune it under a growing penalty for as long as that pays.

    The result stays within the accuracy budget of `plain`. If it cannot, all steps are spent and
    the penalty is given up.
    """
    trainer, validation = search.trainer, search.validation
    if validation.teacher_answers is None:
        validation = replace(validation, teacher_answers=simulate(plain.network, validation.X))
        search = replace(search, validation=validation)
    reference = replace(plain, risk=validation.risk(plain.network))
    epochs = TUNING * search.epochs
    training_set = tuning_set(trainer, ann.network, search.training_set, epochs)

    def tuned(snn: Candidate, penalty: float) -> Candidate:
        network = tune(trainer, snn.network, training_set, epochs, penalty, 0.05)
        new = search.judge("thinned", plain.shape, network)
        return replace(new, activity_penalty=penalty, source=snn.source)

    first = convert_with_fewest_steps(trainer, ann.network, search.price(plain.risk))
    converted = search.judge("converted", plain.shape, first)
    tried = [replace(converted, activity_penalty=ann.activity_penalty, source=ann)]
    for growth in _STAGES:
        tried.append(tuned(tried[-1], growth * _penalty(search, plain)))
        has_paid = search.cheapest_that_ties(tried) is tried[-1]
        if trainer.clock.is_past(0.55) or not has_paid:
            break
        if not _is_within(search, tried[-1], reference):
            break
    if not any(_is_within(search, each, reference) for each in tried):
        finest = trainer.convert(plain.network, trainer.recipe.steps[-1])
        tried.append(replace(search.judge("converted", plain.shape, finest), source=plain))
        tried.append(tuned(tried[-1], 0.0))
    if within := [each for each in tried if _is_within(search, each, reference)]:
        return Choice(search.cheapest_that_ties(within), tuple(tried))
    return Choice(min(tried, key=lambda each: each.risk), tuple(tried), is_met=False)


def convert_with_fewest_steps(
    trainer: Trainer, ann: Network, price: float, at_least: int = 0
) -> Network:
    """Convert `ann`, doubling the steps while that brings the SNN clearly nearer to it."""
    X, answers = trainer.sample[:_COMPARED_ROWS], simulate(ann, trainer.sample[:_COMPARED_ROWS])
    first, *more = (n_steps for n_steps in trainer.recipe.steps if n_steps >= at_least)
    snn = trainer.convert(ann, first)
    for n_steps in more:
        finer = trainer.convert(ann, n_steps)
        losses = [observed_kl(answers, simulate(each, X)) for each in (snn, finer)]
        if losses[0] - losses[1] <= _STEP_PRICE * price:
            break
        snn = finer
    return snn


def tuning_set(
    trainer: Trainer, ann: Network, training_set: TrainingSet, epochs: float
) -> TrainingSet:
    """Return what the SNN is tuned on: with no teacher, the answers of its own ANN.

    More passes over real labels would undo the ANN's early stopping.
    """
    if (rows := training_set.real) is None:
        return training_set
    return synthetic_set(trainer.as_teacher(ann), rows, epochs, trainer.clock.part(0.05), len(rows))


def tune(
    trainer: Trainer,
    snn: Network,
    training_set: TrainingSet,
    epochs: float,
    activity_penalty: float,
    time_share: float,
) -> Network:
    """Train `snn` through its own spikes, and drop the neurons that have fallen silent."""
    snn, _ = trainer.train(
        trainer.unfold(snn),
        training_set,
        epochs,
        tuning=True,
        activity_penalty=activity_penalty,
        deadline=trainer.clock.part(time_share),
    )
    return drop_silent(snn, trainer.range_rows)


def _penalty(search: Search, plain: Candidate) -> float:
    recipe = search.trainer.recipe
    prices = min(plain.hidden_weights / _WEIGHTS_A_PRICE, _MOST_PRICES)
    # Near the optimum the L1 term of Eq. 5 changes about twice as fast as KL does.
    return prices * search.price(plain.risk) * (recipe.loss_weight + 2 * recipe.l1_weight)


def _is_within(search: Search, new: Candidate, reference: Candidate) -> bool:
    """Return whether `new` loses no more than the accuracy budget on `reference`."""
    validation, budget = search.validation, search.trainer.recipe.accuracy_budget
    allowed = budget * validation.stake(reference.risk)
    is_close = new.risk <= reference.risk + allowed
    ours, theirs = (simulate(each.network, validation.X) for each in (new, reference))
    return is_close and not validation.is_clearly_worse(ours, theirs, allowed)
