"""Whether a model can replace the running one without surprising the programs that feed it."""

import tempfile
from collections.abc import Sequence
from pathlib import Path

from spikeldl.devices.device import Device
from spikeldl.devices.releases import check_release, release_name
from spikeldl.errors import DeviceError, FormatError
from spikeldl.runtime import ModelInfo, read_info


def require_same_interface(device: Device, new: ModelInfo) -> None:
    """Refuse `new` if its inputs or labels differ from those of the device's current model."""
    if not release_name(device, "current"):
        return
    fetch = ["cat", f"{device.directory}/current/model.onnx"]
    with tempfile.TemporaryDirectory() as folder:
        copy = Path(folder, "model.onnx")
        copy.write_bytes(device.transport.run(fetch, 3600, check=False).output)
        try:
            found = differences(read_info(copy), new)
        except FormatError:
            is_broken = check_release(device, "current").status
            found = [] if is_broken else ["This spikeldl is too old to read the running model."]
    if found:
        summary = (
            "Programs that use the running model may not fit this one, so nothing was changed "
            f"on {device.transport.name}."
        )
        raise DeviceError("\n".join([summary, *found, "Add --force to replace it anyway."]))


def differences(old: ModelInfo, new: ModelInfo) -> list[str]:
    """Describe what a program that sends rows and reads answers would find changed."""
    before, after = old.schema, new.schema
    found = _changed("label", before.label_names, after.label_names)
    if old.image_side and new.image_side:
        return found
    if old.image_side or new.image_side:
        kinds = ["images" if info.image_side else "rows of features" for info in (old, new)]
        return [f"It takes {kinds[1]}, not {kinds[0]}.", *found]
    names = _feature_names(new)
    if features := _changed("feature", _feature_names(old), names):
        return features + found
    for at in sorted(before.categories.keys() | after.categories.keys()):
        kinds_of = before.categories.get(at, ()), after.categories.get(at, ())
        found += [f"In {names[at]!r}: {each}" for each in _changed("category", *kinds_of)]
    if lost := sorted(set(before.gaps) - set(after.gaps)):
        found.append(f"{names[lost[0]]!r} may no longer be missing.")
    return found


def _feature_names(info: ModelInfo) -> Sequence[str]:
    return info.schema.feature_names or [f"feature_{at + 1}" for at in range(info.n_features)]


def _changed(kind: str, old: Sequence[str], new: Sequence[str]) -> list[str]:
    """Order counts too, since rows without a header and C arrays go by position."""
    if len(old) != len(new):
        return [f"The {kind} count is {len(new)}, not {len(old)}."]
    return [
        f"{kind.capitalize()} {number} is {now!r}, not {was!r}."
        for number, (was, now) in enumerate(zip(old, new, strict=True), 1)
        if was != now
    ][:3]
