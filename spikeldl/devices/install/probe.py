"""Describe a Python as JSON. The device's own runs this text, however old that is."""

import json
import platform
import struct
import sys

if __name__ == "__main__":
    facts = {
        "executable": sys.executable,
        "version": sys.version_info[:2],
        "import_path": [entry for entry in sys.path if entry],
        "system": "Android" if hasattr(sys, "getandroidapilevel") else platform.system(),
        "machine": platform.machine(),
        "bits": struct.calcsize("P") * 8,
        "release": platform.mac_ver()[0] or platform.libc_ver()[1],
    }
    json.dump(facts, sys.stdout)
