"""The command line in the test's own process, which spares a second of imports for each command."""

import io
import json
from contextlib import redirect_stderr, redirect_stdout

from stowage.cli import main


class Commands:
    def __init__(self, kubeconfig):
        self._kubeconfig = kubeconfig

    def run(self, *arguments):
        """The exit code, standard output and standard error."""
        with redirect_stdout(io.StringIO()) as out, redirect_stderr(io.StringIO()) as err:
            code = main.exit_code(["--kubeconfig", str(self._kubeconfig), *map(str, arguments)])
        return code, out.getvalue(), err.getvalue()

    def ok(self, *arguments):
        code, out, err = self.run(*arguments)
        assert code == 0, out + err
        return out

    def json(self, *arguments):
        return json.loads(self.ok(*arguments, "-o", "json"))

    def error(self, *arguments):
        code, out, err = self.run(*arguments)
        assert code == 1, out + err
        return err
