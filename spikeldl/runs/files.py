"""The names of the files in a RUN folder."""

SNN, ANN, MLP = "snn.npz", "ann.npz", "mlp.npz"
SNN_MODEL, BACKBONE = "snn.onnx", "backbone.onnx"
SUMMARY = "summary.json"
# The validation rows, and the holdout models, which never trained on them.
VALIDATION_ROWS = "validation/rows.npz"
HOLDOUT_SNN, HOLDOUT_MLP = "validation/snn.npz", "validation/mlp.npz"

ALL = (SNN, ANN, MLP, SNN_MODEL, BACKBONE, SUMMARY, VALIDATION_ROWS, HOLDOUT_SNN, HOLDOUT_MLP)
