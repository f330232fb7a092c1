"""Running a command in the test's own process."""

import io
import json
from contextlib import redirect_stdout

from memem_site.management.parsing import find_command


def run_json(name, *arguments):
    with redirect_stdout(io.StringIO()) as output:
        find_command(name).run([*map(str, arguments), "--json"])
    return json.loads(output.getvalue())
