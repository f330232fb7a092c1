"""Making the search index again from the mirror, when an upgrade may have changed how text is read."""

import Stemmer
from django.db import transaction

from memories.models import Memory
from memories.search import keywords

# Raise the number when a text's terms change. The next start then makes every index again.
VERSION = (2, Stemmer.version())
_BATCH = 500


@transaction.atomic
def rebuild_index() -> None:
    keywords.recreate()
    keys = list(Memory.objects.values_list("key", flat=True))
    for start in range(0, len(keys), _BATCH):
        keywords.put(list(Memory.objects.filter(key__in=keys[start : start + _BATCH])))
