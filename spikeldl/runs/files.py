"""The names of the files in a RUN folder."""

SNN, ANN, MLP = "snn.npz", "ann.npz", "mlp.npz"
SNN_MODEL, MLP_MODEL, BACKBONE = "snn.onnx", "mlp.onnx", "backbone.onnx"
SUMMARY = "summary.json"
# The validation rows, and the holdout models, which never trained on them.
VALIDATION = "validation"
VALIDATION_ROWS = f"{VALIDATION}/rows.npz"
HOLDOUT_SNN, HOLDOUT_ANN, HOLDOUT_MLP = (f"{VALIDATION}/{name}" for name in (SNN, ANN, MLP))

ALL = (
    *(SNN, ANN, MLP, SNN_MODEL, MLP_MODEL, BACKBONE, SUMMARY),
    *(VALIDATION_ROWS, HOLDOUT_SNN, HOLDOUT_ANN, HOLDOUT_MLP),
)
