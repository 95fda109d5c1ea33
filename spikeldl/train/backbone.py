"""A pretrained timm network as an ONNX graph, with the preprocessing that it was trained with."""

import contextlib
import io
import logging
import warnings
from typing import Any

import timm
import torch

from spikeldl.errors import SettingError

logger = logging.getLogger(__name__)


def pretrained_graph(name: str, opset: int) -> tuple[bytes, dict[str, Any]]:
    """Return the network from normalised (n, 3, side, side) to features, and timm's data config."""
    if not timm.is_model(name):
        raise SettingError(
            f"timm has no model {name!r}. Use mobilenetv3-small, mobilenetv3-large, resnet18, "
            "resnet50, or a name from timm.list_pretrained()."
        )
    logger.info("Preparing the backbone %s.", name)
    try:
        model = timm.create_model(name, pretrained=True, num_classes=0).eval()
    except Exception as error:  # The hub's client raises many kinds.
        raise SettingError(
            f"Could not get the weights of {name} ({type(error).__name__}). Check its name and "
            "the network; they are downloaded once, into $HF_HOME."
        ) from error
    config = timm.data.resolve_data_config(model=model)
    with warnings.catch_warnings(action="ignore"), contextlib.redirect_stdout(io.StringIO()):
        program = torch.onnx.export(
            model,
            (torch.zeros(2, *config["input_size"]),),
            dynamic_shapes=({0: "n"},),
            opset_version=opset,
            dynamo=True,
        )
    assert program is not None
    return program.model_proto.SerializeToString(), config
