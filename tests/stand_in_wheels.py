import zipfile


def write_stand_in_wheel(folder, name, tag, path_line="/nowhere"):
    """STAND-IN for a package's wheel: it only points to a folder."""
    with zipfile.ZipFile(folder / f"{name}-99-{tag}.whl", "w") as wheel:
        wheel.writestr(f"{name}.pth", f"{path_line}\n")
        for file, text in {
            "METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: 99\n",
            "WHEEL": f"Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: {tag}\n",
            "RECORD": "",
        }.items():
            wheel.writestr(f"{name}-99.dist-info/{file}", text)
