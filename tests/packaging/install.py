"""Builds the last commit's sdist and wheel, installs it each way into a clean environment, and trains there."""

import argparse
import email
import os
import subprocess
import sys
import tarfile
import tempfile
import zipfile
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parents[2]
WAYS = ["wheel", "sdist", "git", "no-compiler"]
WITH_ALL = ["wheel[all]", "git[all]"]
# Either would let an environment use something other than what was installed into it.
ENVIRONMENT = {name: value for name, value in os.environ.items() if name not in ("PYTHONPATH", "ONERT_TRAIN_KERNELS")}


def run(*command, **variables):
    done = subprocess.run(command, env=ENVIRONMENT | variables, capture_output=True, text=True, check=False)
    if done.returncode:
        sys.exit(f"{done.stdout}{done.stderr}\nFailed: {' '.join(map(str, command))}")
    return done.stdout


def check_wheel(wheel, tracked):
    assert "-cp310-abi3-" in wheel.name, f"{wheel.name} is not tagged abi3"
    with zipfile.ZipFile(wheel) as archive:
        found = {name for name in archive.namelist() if ".dist-info/" not in name}
    expected = {name for name in tracked if name.startswith("onert_cli/") and not name.endswith((".c", ".h"))}
    expected |= {"onert_cli/py.typed", "onert_cli/backends/train/native/_kernels.abi3.so"}
    assert found == expected, f"the wheel lacks {sorted(expected - found)} and has stray {sorted(found - expected)}"


def check_sdist(sdist, tracked):
    with tarfile.open(sdist) as archive:
        found = {name.partition("/")[2] for name in archive.getnames()}
    missing = {name for name in tracked if not name.startswith(".")} - found
    assert not missing, f"the sdist lacks {sorted(missing)}"


def lowest_versions(wheel):
    with zipfile.ZipFile(wheel) as archive:
        (metadata,) = (archive.read(name) for name in archive.namelist() if name.endswith("/METADATA"))
    requirements = email.message_from_bytes(metadata).get_all("Requires-Dist")
    return [requirement.replace(">=", "==", 1) for requirement in requirements if "extra ==" not in requirement]


def check_installs(scratch, pythons, ways, lowest):
    clone, tools = scratch / "clone", scratch / "tools/bin/python"
    run("git", "clone", CHECKOUT, clone)
    run(sys.executable, "-m", "venv", scratch / "tools")
    # pip 22.3 learned to install into another environment, so those need no pip of their own.
    run(tools, "-m", "pip", "install", "build", "pip>=22.3")
    # This makes the wheel from the sdist.
    run(tools, "-m", "build", "--outdir", scratch, clone)
    (wheel,), (sdist,) = scratch.glob("*.whl"), scratch.glob("*.tar.gz")
    tracked = run("git", "-C", clone, "ls-files").splitlines()
    check_wheel(wheel, tracked)
    check_sdist(sdist, tracked)
    for built in (wheel, sdist):
        print(f"{built.name}: {built.stat().st_size / 1e6:.2f} MB", flush=True)

    # pip keeps the wheel that it builds from an archive, but not from a folder.
    sources = {"wheel": wheel, "sdist": sdist, "git": f"git+{clone.as_uri()}", "no-compiler": clone}
    sources |= {"wheel[all]": f"{wheel}[all]", "git[all]": f"onert-train[all] @ git+file://localhost{clone}"}
    pins = lowest_versions(wheel) if lowest else []

    def install_and_train(python, way):
        home = Path(tempfile.mkdtemp(dir=scratch))
        installed = home / "bin/python"
        kernels, variables = ("numpy", {"CC": "no-such-compiler"}) if way == "no-compiler" else ("native", {})
        run(python, "-m", "venv", "--without-pip", home)
        run(tools, "-m", "pip", "--python", installed, "install", "--no-compile", sources[way], *pins, **variables)
        result = run(installed, clone / "tests/packaging/smoke.py", kernels)
        if way in WITH_ALL:
            run(installed, "-c", "import litert_lm_builder, minijinja, openpyxl, sentencepiece, soundfile, tokenizers")
        return f"{run(installed, '--version').strip()}, {way}: {result.strip()}"

    with ThreadPoolExecutor(os.cpu_count()) as pool:
        for python in pythons:
            print(*pool.map(partial(install_and_train, python), ways), sep="\n", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--python", nargs="+", default=[sys.executable], help="install for these; one wheel serves all")
    parser.add_argument(
        "--only", nargs="+", choices=WAYS + WITH_ALL, default=[*WAYS, WITH_ALL[0]], help="install only in these ways"
    )
    parser.add_argument("--lowest", action="store_true", help="pin each dependency to its lowest declared version")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        check_installs(Path(folder), options.python, options.only, options.lowest)
