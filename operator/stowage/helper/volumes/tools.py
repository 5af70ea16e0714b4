"""Copies a program, by default `prepare`, into a folder, with enough of this Python to run it in any image.

python -m stowage.helper.volumes.tools FOLDER
FOLDER/ld.so --library-path FOLDER/lib FOLDER/bin/python -ISB -Xutf8 FOLDER/prepare.py ...
"""

import os
import re
import shutil
import subprocess
import sys
import sysconfig
from collections.abc import Iterator
from importlib.util import cache_from_source
from pathlib import Path

from stowage.helper.volumes import prepare

_LIST_MODULES = """
import runpy, sys, warnings
if parser := runpy.run_path(sys.argv[1]).get("parser"):
    parser().format_help()
print(*filter(None, (getattr(module, "__file__", "") for module in list(sys.modules.values()))), sep="\\n")
"""


def _output(*command: object) -> str:
    return subprocess.run(list(map(str, command)), check=True, capture_output=True, text=True).stdout


def _files(program: Path) -> Iterator[tuple[Path, Path]]:
    """Yield each file to copy, with its place in the folder."""
    python = Path(sys.executable).resolve()
    loader = Path(re.findall(r"/\S*/ld-[^/\s]*$", Path("/proc/self/maps").read_text(), re.MULTILINE)[0])
    yield python, Path("bin/python")
    yield loader, Path("ld.so")
    standard = Path(sysconfig.get_path("stdlib"))
    loaded = map(Path, _output(python, "-ISB", "-Xutf8", "-c", _LIST_MODULES, program).splitlines())
    modules = [module for module in loaded if module.is_relative_to(standard)]
    compiled = [path for module in modules if (path := Path(cache_from_source(module))).is_file()]
    for path in (*modules, *compiled):
        yield path, Path(sys.platlibdir, standard.name) / path.relative_to(standard)
    # A library that is missing here would be loaded from the other image, which may be built for another C library.
    programs = python, *(module for module in modules if module.suffix == ".so")
    listed = "".join(_output(loader, "--list", each) for each in programs)
    for name, library in dict(re.findall(r"(\S+) => (/\S+)", listed)).items():
        yield Path(library), Path("lib", Path(name).name)
    yield program, Path(program.name)  # Last, so that it shows that all is there.


def copy_tools(folder: Path, program: Path = Path(prepare.__file__)) -> None:
    # Python finds its library by this folder and by os.py.
    extensions = folder / sys.platlibdir / Path(sysconfig.get_path("stdlib")).name / "lib-dynload"
    extensions.mkdir(parents=True, exist_ok=True)
    for source, place in _files(program):
        (folder / place).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(source, folder / place)
        os.utime(folder / place, (0, source.stat().st_mtime))  # Or Python would take the bytecode to be outdated.


if __name__ == "__main__":
    copy_tools(Path(sys.argv[1]))
