"""From the chosen shape to a spiking network that fires as rarely as the accuracy budget allows."""

from dataclasses import replace

from spikeldl.limits import MAX_STEPS
from spikeldl.network import Network, simulate
from spikeldl.train.fit.search import Candidate, Choice, Search
from spikeldl.train.fit.trainer import Trainer
from spikeldl.train.fit.training_set import TrainingSet, synthetic_set
from spikeldl.train.spiking.sparsity import drop_silent

# The share of an SNN's training that comes after its conversion.
TUNING = 0.25
# The weight of the activity penalty, in prices (`Search.price`), and its growth in later stages.
_PENALTY, _STAGES = 20.0, (1, 3, 9)
# The share of the accuracy budget that the conversion may cost before it is tuned.
_CONVERSION = 0.4


def choose_ann(search: Search, plain: Candidate) -> Choice:
    """Train the chosen shape again under the activity penalty, unless that costs too much."""
    recipe = search.trainer.recipe
    if not recipe.penalise_ann or not (penalty := _penalty(search, plain)):
        return Choice(plain, ())
    ann = search.train(plain.shape, penalty, 1 - TUNING)
    # It has had less training, which the tuning makes up for.
    return Choice(ann if _is_within(search, ann, plain, 2) else plain, (ann,))


def choose_snn(search: Search, plain: Candidate, ann: Candidate) -> Choice:
    """Convert `ann`, then tune it under a growing penalty for as long as that pays.

    The result stays within the accuracy budget of `plain`. If it cannot, all steps are spent and
    the penalty is given up.
    """
    trainer, recipe, validation = search.trainer, search.trainer.recipe, search.validation
    if validation.teacher_answers is None:
        validation = replace(validation, teacher_answers=simulate(plain.network, validation.X))
        search = replace(search, validation=validation)
        plain, ann = (replace(each, risk=validation.risk(each.network)) for each in (plain, ann))
    epochs = TUNING * search.epochs
    training_set = tuning_set(trainer, ann.network, search.training_set, epochs)

    def converted(source: Candidate, n_steps: int) -> Candidate:
        return search.judge("converted", plain.shape, trainer.convert(source.network, n_steps))

    def tuned(snn: Candidate, penalty: float) -> Candidate:
        network = tune(trainer, snn.network, training_set, epochs, penalty, 0.05)
        return replace(search.judge("thinned", plain.shape, network), activity_penalty=penalty)

    for n_steps in recipe.steps:
        if _is_within(search, first := converted(ann, n_steps), ann, _CONVERSION):
            break
    tried = [replace(first, activity_penalty=ann.activity_penalty)]
    for growth in _STAGES:
        tried.append(tuned(tried[-1], growth * _penalty(search, plain)))
        has_paid = search.cheapest_that_ties(tried) is tried[-1]
        if not (has_paid and _is_within(search, tried[-1], plain)) or trainer.clock.is_past(0.55):
            break
    if not any(_is_within(search, each, plain) for each in tried):
        tried.append(converted(plain, MAX_STEPS if len(recipe.steps) > 1 else recipe.steps[0]))
        tried.append(tuned(tried[-1], 0.0))
    if within := [each for each in tried if _is_within(search, each, plain)]:
        return Choice(search.cheapest_that_ties(within), tuple(tried))
    return Choice(min(tried, key=lambda each: each.risk), tuple(tried), is_met=False)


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
    return drop_silent(snn, trainer.sample)


def _penalty(search: Search, plain: Candidate) -> float:
    """Return the penalty's weight. It is less where spikes could skip less of the work."""
    recipe, network = search.trainer.recipe, plain.network
    skippable = sum(layer.affine.weight.size for layer in network.layers[1:])
    share = (skippable + network.head.readout.weight.size) / plain.cost
    # Near the optimum the L1 term of Eq. 5 changes about twice as fast as KL does.
    return _PENALTY * share * search.price(plain.risk) * (recipe.loss_weight + 2 * recipe.l1_weight)


def _is_within(search: Search, new: Candidate, reference: Candidate, share: float = 1.0) -> bool:
    """Return whether `new` loses no more than `share` of the accuracy budget on `reference`."""
    validation, budget = search.validation, share * search.trainer.recipe.accuracy_budget
    allowed = budget * validation.stake(reference.risk)
    is_close = new.risk <= reference.risk + allowed
    return is_close and not validation.is_clearly_worse(new.network, reference.network, allowed)
