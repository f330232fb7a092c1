"""Running a command in the test's own process."""

import io
import json
from contextlib import redirect_stdout

from memem_site import management


def run_json(name, *arguments):
    with redirect_stdout(io.StringIO()) as output:
        management.run(name, [*map(str, arguments), "--json"])
    return json.loads(output.getvalue())
