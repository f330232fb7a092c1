"""Making the search index again from the mirror, when an upgrade may have changed how text is read."""

import Stemmer
from django.db import transaction

from memories.models import Embedding, Memory
from memories.search import keywords, languages
from memories.search.documents import passages
from memories.search.languages import Script
from memories.search.terms import script_share

# Raise the number when a text's terms change. The next start then makes every index again.
VERSION = (3, Stemmer.version())
_BATCH = 500


@transaction.atomic
def rebuild_index() -> None:
    keywords.recreate()
    keys = list(Memory.objects.values_list("key", flat=True))
    for start in range(0, len(keys), _BATCH):
        memories = list(Memory.objects.filter(key__in=keys[start : start + _BATCH]))
        keywords.put(memories)
        # A vector is made only of what the model can read. For English that has not changed, so those are kept.
        others = [each.text_hash for each in memories if not _is_english("\n".join(passages(each)))]
        Embedding.objects.filter(text_hash__in=others).delete()


def _is_english(text: str) -> bool:
    return not languages.guess(text).is_foreign and script_share(text, {Script.LATIN}) > 0.5
