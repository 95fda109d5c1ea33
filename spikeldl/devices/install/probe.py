"""Describe a device as JSON. The device's own Python runs this text, however old that is."""

import json
import os
import platform
import shutil
import struct
import sys
from pathlib import Path

if __name__ == "__main__":
    directory = Path(sys.argv[1])
    nearest = next(folder for folder in (directory, *directory.parents) if folder.exists())
    facts = {
        "executable": sys.executable,
        "version": sys.version_info[:2],
        "import_path": [entry for entry in sys.path if entry],
        "system": "Android" if hasattr(sys, "getandroidapilevel") else platform.system(),
        "machine": platform.machine(),
        "bits": struct.calcsize("P") * 8,
        "release": platform.mac_ver()[0] or platform.libc_ver()[1],
        "free_bytes": shutil.disk_usage(str(nearest)).free,
        "writable": nearest.is_dir() and os.access(str(nearest), os.W_OK | os.X_OK),
    }
    json.dump(facts, sys.stdout)
