"""Asks a real program what files mean: real_readers.py bash|dash|systemd <FILES.json

It prints the release of systemd, and for each file the variables A, B and C. For systemd it also
gives the words that `$A` comes to in `ExecStart=`.
"""

import ctypes
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

NAMES = "ABC"
Answer = dict[str, str | list[str]]
Strings = ctypes.POINTER(ctypes.c_char_p)


def by_shell(shell: str, file: Path) -> Answer:
    show = "".join(f'printf "\\0%s" "${{{name}+=${name}}}";' for name in NAMES)
    output = subprocess.run(
        [shutil.which(shell) or shell, "-c", f'. "$0"; {show}', file],
        env={"PATH": "/nonexistent"},
        cwd=file.parent,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        check=False,
    ).stdout
    values = output.decode().split("\0")[1:]
    return {name: value[1:] for name, value in zip(NAMES, values, strict=False) if value}


def listed(strings: "ctypes._Pointer[ctypes.c_char_p]") -> list[str]:
    found: list[str] = []
    while strings and (one := strings[len(found)]) is not None:
        found.append(one.decode())
    return found


def by_systemd(library: ctypes.CDLL, release: int, file: Path) -> Answer:
    """The calls that systemd's src/core/execute.c makes for `EnvironmentFile=`."""
    variables, words = Strings(), Strings()
    if library.load_env_file(None, os.fsencode(file), ctypes.byref(variables)) < 0:
        sys.exit(f"systemd cannot read {file.read_bytes()!r}")
    library.strv_env_clean_with_callback.restype = Strings
    variables = library.strv_env_clean_with_callback(variables, None, None)
    # systemd 257 does not end the list that it returns where the last word is an unset variable.
    command = (ctypes.c_char_p * 3)(b"$A", b"last", None)
    if release < 254:
        library.replace_env_argv.restype = Strings
        words = library.replace_env_argv(command, variables)
    else:
        library.replace_env_argv(command, variables, ctypes.byref(words), None, None)
    pairs = (one.split("=", 1) for one in listed(variables))
    values = {name: value for name, value in pairs if name in NAMES}
    return {**values, "words": listed(words)[:-1]}


def main() -> None:
    program, release, answers = sys.argv[1], 0, []
    if program == "systemd":
        folders = ["lib*/systemd", "lib/*/systemd"]
        patterns = [f"{folder}/libsystemd-shared-*.so" for folder in folders]
        paths = [str(path) for one in patterns for path in Path("/usr").glob(one)]
        if not paths:
            sys.exit("systemd is not installed")
        library, release = ctypes.CDLL(paths[0]), int(re.findall(r"shared-(\d+)", paths[0])[0])
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "file")
        for text in json.load(sys.stdin):
            file.write_bytes(text.encode())
            answers.append(
                by_systemd(library, release, file) if release else by_shell(program, file)
            )
    json.dump([release, answers], sys.stdout)


if __name__ == "__main__":
    main()
