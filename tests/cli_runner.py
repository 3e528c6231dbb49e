"""Runs the command through `main`, in the test's own process."""

import shlex
import sys

from streamprec import load
from streamprec.cli import main

STATE_PATH = "_state.json"


class CommandRunner:
    def __init__(self, monkeypatch, capsys):
        self._monkeypatch, self._capsys = monkeypatch, capsys
        self.stdout = self.stderr = ""

    def run_command(self, command):
        self._monkeypatch.setattr(sys, "argv", ["streamprec", *shlex.split(command)])
        try:
            exit_code = main()
        except SystemExit as error:
            exit_code = error.code
        self.stdout, self.stderr = self._capsys.readouterr()
        return exit_code

    def get_result(self, command):
        assert self.run_command(f"{command} --save {STATE_PATH}") == 0, self.stderr
        return load(STATE_PATH)

    def get_error(self, command, exit_code=1):
        assert self.run_command(command) == exit_code, self.stderr
        return self.stderr
