"""The command line, run in this process."""

import pytest

from lassoflow.cli.main import run


@pytest.fixture
def command(capsys):
    def call(*arguments, status=0):
        capsys.readouterr()
        found = run([str(argument) for argument in arguments])
        printed = capsys.readouterr()
        assert found == status, printed.err
        return printed

    return call
