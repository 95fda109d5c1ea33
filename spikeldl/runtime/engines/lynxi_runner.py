"""Run a compiled net on the card: `NET CHIP ROWS FEATURES LABELS`.

Each batch of float32 rows on standard input gets its float32 answers on standard output. The SDK's
own Python runs this text, so it must suit Python 3.6 and import nothing from spikeldl.
"""

import os
import sys

if __name__ == "__main__":
    # The SDK prints, so answers get a descriptor of their own.
    answers = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    # An empty entry would stand for the working directory.
    sys.path[:] = filter(None, [os.environ.get("LYNPY_FOLDER"), *sys.path])

    import lynpy
    import numpy as np

    chip, n_rows, n_features, n_labels = map(int, sys.argv[2:])
    model = lynpy.Model(path=sys.argv[1], dev_id=chip)
    for batch in iter(lambda: sys.stdin.buffer.read(4 * n_rows * n_features), b""):
        X = np.frombuffer(batch, np.float32).reshape(n_rows, n_features).copy()
        model(model.input_tensor().from_numpy(X).apu())
        # One entry for each item of the compiled batch, which may be a row or all of them.
        parts = [outputs[0].cpu().numpy().ravel() for outputs in model.output_list()]
        answers.write(np.concatenate(parts).astype(np.float32).reshape(n_rows, n_labels).tobytes())
        answers.flush()
