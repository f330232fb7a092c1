"""Puts one request, as JSON on standard input, to the model that memem is set up with."""

import json
import os
import sys
from pathlib import Path

import django

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))
os.environ["DJANGO_SETTINGS_MODULE"] = "memem_site.settings"
django.setup()

from mining.llm import gateway  # noqa: E402
from mining.llm.backend import ModelError, ModelQuestion  # noqa: E402

request = json.load(sys.stdin)
backend = gateway.backend_of()
if cause := backend.why_missing():
    sys.exit(cause.detail)
try:
    answer = backend.ask(ModelQuestion(request["instructions"], request["message"], request["schema"], 600))
    if answer.error:
        raise answer.error
    print(answer.text)
except ModelError as error:
    sys.exit(str(error))
