"""Compile an ONNX file with lyngor: `MODEL FOLDER ROWS FEATURES` leaves FOLDER/Net_0.

This runs as a process of its own, so that all that the compiler prints can be kept. It imports
nothing from spikeldl, so that the SDK's own, older Python can run it.
"""

import sys
from pathlib import Path

if __name__ == "__main__":
    import lyngor

    source, folder, n_rows, n_features = sys.argv[1:]
    model = lyngor.DLModel()
    model.load(
        source,
        model_type="ONNX",
        inputs_dict={"features": (int(n_rows), int(n_features))},
        in_type="float32",
        out_type="float32",
    )
    builder = lyngor.Builder(target="apu", is_map=True)
    built = builder.build(model.graph, model.params, out_path=str(Path(folder, "build")))
    Path(built, "Net_0").rename(Path(folder, "Net_0"))
