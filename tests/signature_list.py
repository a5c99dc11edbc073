"""A pytest plugin that writes or checks the list of signatures that the wheel ships."""

import sys

import pytest


def pytest_addoption(parser):
    about = "write: list the signatures that this run used. check: fail if the list lacks one of them"
    parser.addoption("--signatures", choices=["write", "check"], help=about)


def used_lines():
    from nearwood._runtime.jit import signatures
    from nearwood._runtime.jit.dispatcher import Kernel

    modules = [module for name, module in list(sys.modules.items()) if name.startswith("nearwood.")]
    kernels = {value for module in modules for value in vars(module).values() if type(value) is Kernel}
    return signatures.describe((kernel, kinds) for kernel in kernels for kinds in kernel.signatures)


def pytest_sessionfinish(session):
    action = session.config.getoption("--signatures")
    if action is None:
        return
    from nearwood._runtime.jit import signatures

    used = used_lines()
    if action == "write":
        signatures.FILE.write_text("\n".join(sorted(used)) + "\n", "utf-8", newline="\n")
    elif lacking := sorted(used - set(signatures.listed_lines())):
        print("", *lacking, "The wheel would lack these signatures. Run `make signatures`.", sep="\n")
        session.exitstatus = pytest.ExitCode.TESTS_FAILED
