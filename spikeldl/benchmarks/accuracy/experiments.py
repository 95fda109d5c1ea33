"""The papers' tables, ablations and sensitivity sweeps, by name."""

from collections.abc import Iterable
from dataclasses import dataclass


@dataclass(frozen=True)
class Experiment:
    """The first method is the one that the others are tested against. Folds are S-LDL's."""

    methods: tuple[str, ...]
    data: tuple[str, ...] = ()
    n_folds: int = 10
    n_repeats: int = 10


def _words(text: str) -> tuple[str, ...]:
    return tuple(text.split())


def _sweep(prefix: str, values: Iterable[object]) -> tuple[str, ...]:
    return tuple(f"{prefix}={value}" for value in values)


def _idr(methods: tuple[str, ...], data: tuple[str, ...] = ("Human_Gene",)) -> Experiment:
    return Experiment(methods, data, n_folds=5)


def _changed(changes: str) -> tuple[str, ...]:
    return tuple(f"{_ANN},{change}" for change in changes.split())


# What concerns the head or the loss is asked of the ANN, without the noise of a conversion.
_SNN, _ANN = "snn:preset=paper", "ann:preset=paper"
_FACES = ("SJAFFE", "SBU_3DFE")
_YEASTS = ("Yeast_heat", "Yeast_diau", "Yeast_cold", "Yeast_dtt")

EXPERIMENTS = {
    "s-ldl": Experiment(  # Tables 8, 9 and 14
        _words("mean ldsvr aa-knn ldlf df-ldl bfgs-lld s-kld ldl-scl s-scl ldl-lrr s-lrr"),
        (*_FACES, "emotion6"),
    ),
    "s-ldl-ordered": Experiment(  # Tables 10 to 13 and 18
        _words("mean cpnn aa-knn ldlf df-ldl ldl-lrr s-lrr qfd2 s-qfd2 cjs s-cjs"),
        (*_YEASTS, "Movie"),
    ),
    "s-ldl-incomplete": Experiment(  # Tables 20 and 21
        (
            *_sweep("incomldl:missing_cells", (0.2, 0.4)),
            *_sweep("s-incomldl:missing_cells", (0.2, 0.4)),
        ),
        _FACES,
    ),
    "s-ldl-classes": Experiment(  # Tables 22 and 23
        _words("ldl4c s-ldl4c ldl-hr s-hr ldlm s-ldlm"), _FACES
    ),
    "s-ldl-enhancement": Experiment(  # Tables 24 and 25
        _words("lp glle levi lible s-lible"), ("SJAFFE", "Yeast_heat")
    ),
    "subtasks": Experiment(  # Not in the paper: the same network with and without them.
        ("deep-kld", "s-kld"), (*_FACES, "emotion6", *_YEASTS, "Movie")
    ),
    "s-ldl-ablation": Experiment(  # Figure 4
        _words(
            "deep-kld s-kld s-kld:normalisation=min-max s-kld:join=subtasks "
            "s-kld:join=representation s-kld:subtask_weight=0"
        ),
        ("Natural_Scene",),
    ),
    "s-ldl-weight": Experiment(  # Figure 4
        ("deep-kld", *_sweep("s-kld:subtask_weight", (0.01, 0.05, 0.1, 0.5, 1, 5))),
        ("Natural_Scene",),
    ),
    "s-ldl-diversity": Experiment(  # Figure 2b
        ("ldsvr", *_sweep("s-shallow:diversity", (0.01, 0.05, 0.2, 1, 10))), ("emotion6",)
    ),
    "s-ldl-count": Experiment(  # Figure 2c
        ("ldsvr", *_sweep("s-shallow:n_subtasks", (2, 5, 10, 20, 40))), ("emotion6",)
    ),
    "idr": _idr(  # Tables 1 and 7
        (_SNN, *_words("a-ldl ldl-lrr ldl-lclr ldlsf lalot bfgs-lld mean")),
        (*_FACES, "Movie", "M2B", "SCUT_FBP"),
    ),
    # Table 2 used wc-LDL, which is not public. SJAFFE has its features and its settings.
    "idr-ablation": _idr(
        (
            _ANN,
            _SNN,
            *_changed(
                "lookup=false graph=none key_width=0 prior_weight=0 "
                "lookup=false,key_width=0,prior_weight=0 "
                "output=softmax augment=mixup augment=none output=softmax,augment=none"
            ),
        ),
        ("SJAFFE",),
    ),
    "idr-weights": _idr(  # Figure 4, and Table 2(a) as the perceptual weight 0
        (
            _ANN,
            *_sweep(f"{_ANN},loss_weight", (0.001, 0.005, 0.05, 0.1)),  # The preset's is 0.01.
            *_sweep(f"{_ANN},perceptual_weight", (0, 0.001, 0.005, 0.01, 0.05, 0.1)),
            *_sweep(f"{_ANN},prior_weight", (0, 0.001, 0.005, 0.02, 0.08)),
        )
    ),
    "idr-modes": _idr(  # Untuned, as in the paper: tuning would hide the mode.
        (*_sweep("converted:preset=paper,mode", _words("99.9% max 1/2 1/3 1/4 1/5")), _ANN, _SNN),
        _FACES,
    ),
    "idr-missing": _idr(
        (*_changed("missing_rows=0.5,drop_unlabelled=true missing_rows=0.5"), _ANN)
    ),
    "peers": Experiment(
        _words("snn mlp mean ridge kernel-ridge extra-trees s-kld"),
        (*_FACES, *_words("emotion6 Yeast_diau M2B SCUT_FBP Movie")),
        n_repeats=1,
    ),
}
