"""Builds the optional C kernels. Everything else about the package is in pyproject.toml."""

import sysconfig
from pathlib import Path

from setuptools import Extension, setup

SOURCES = Path("onert_cli/backends/train/native/c")

setup(
    ext_modules=[
        Extension(
            "onert_cli.backends.train.native._kernels",
            sources=sorted(path.as_posix() for path in SOURCES.glob("*.c")),
            depends=sorted(path.as_posix() for path in SOURCES.glob("*.h")),
            # Strict C11 would forbid fusing a multiplication with an addition.
            extra_compile_args=["-std=c11", "-O2", "-g0", "-ffp-contract=fast", "-fvisibility=hidden"],
            extra_link_args=["-pthread"],
            py_limited_api=True,
            # Without a compiler the install goes on, and the NumPy kernels do the work.
            optional=True,
        )
    ],
    # Free-threaded Python has no stable ABI, and setuptools stops if asked for one.
    options={} if sysconfig.get_config_var("Py_GIL_DISABLED") else {"bdist_wheel": {"py_limited_api": "cp310"}},
)
