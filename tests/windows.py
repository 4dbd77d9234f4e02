"""Runs `aid-nb` commands under an emulation of Windows. It is not Windows: it copies these rules and no others.

- `os.rename` refuses a name that exists.
- A file that is open cannot be replaced, renamed or deleted.
- Text files have no usable default encoding, and the modules and calls that only POSIX has are absent.

The caller sets the streams to cp1252, and gives the commands as JSON on standard input.
"""

import builtins
import errno
import json
import os
import sys
import warnings

import psutil

POSIX_MODULES = {"fcntl", "resource", "pwd", "grp", "termios"}
POSIX_CALLS = ["getuid", "geteuid", "fork", "chown", "fchown", "fchmod", "statvfs", "sched_getaffinity"]


def called_by_the_package():
    return sys._getframe(2).f_globals["__name__"].startswith("aid_nb")


def refusing_open_files(function):
    def guarded(*paths, **options):
        held = {file.path for file in psutil.Process().open_files()}
        if busy := held.intersection(map(os.path.realpath, paths)):
            raise PermissionError(errno.EACCES, "The file is being used by another process", busy.pop())
        if function.__name__ == "rename" and os.path.exists(paths[1]):
            raise FileExistsError(errno.EEXIST, "The file already exists", paths[1])
        return function(*paths, **options)

    return guarded


def hidden_from_the_package(function):
    def guarded(*arguments):
        if called_by_the_package():
            raise AttributeError(f"Windows has no os.{function.__name__}")
        return function(*arguments)

    return guarded


def import_as_on_windows(name, *rest, real=builtins.__import__, **options):
    if name in POSIX_MODULES and called_by_the_package():
        raise ModuleNotFoundError(name)
    return real(name, *rest, **options)


if __name__ == "__main__":
    for name in ("rename", "replace", "remove", "unlink"):
        setattr(os, name, refusing_open_files(getattr(os, name)))
    for name in set(POSIX_CALLS).intersection(dir(os)):
        setattr(os, name, hidden_from_the_package(getattr(os, name)))
    builtins.__import__ = import_as_on_windows
    warnings.filterwarnings("ignore", category=EncodingWarning)
    warnings.filterwarnings("error", category=EncodingWarning, module="aid_nb")

    from aid_nb.cli.main import main

    for words in json.load(sys.stdin):
        assert not main(words, standalone_mode=False), words
