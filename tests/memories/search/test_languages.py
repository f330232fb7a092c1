import tomllib

import pytest

from memories.models import Embedding, Memory
from memories.search import indexing, keywords, semantic
from memories.search.query import understand
from memories.search.terms import has_keywords
from memories.vault import rescan
from recall import ranking
from tests.support import recall_sets
from tests.support.hooks import passing_the_gate

SETS = tomllib.loads((recall_sets.DEVELOPER / "languages.toml").read_text("utf-8"))


def write_sets(home):
    """Each language is a project of six notes."""
    for code, each in SETS.items():
        for number, text in enumerate(each["notes"]):
            home.note(f"{code}{number}", text, id=f"{code}{number}", project=code)
    rescan.sync()
    semantic.start(embed=None)


def given(prompt, project):
    return [memory.id for memory in passing_the_gate(prompt, project)]


def found(text, project="shop"):
    return [each.memory for each in ranking.recall(text, project)]


@pytest.mark.parametrize("in_one_vault", [False, True], ids=["six notes", "all languages"])
def test_a_prompt_gets_its_note_and_an_unrelated_one_gets_none(home, either_search, in_one_vault):
    write_sets(home)
    missed, noisy = [], []
    for code, each in SETS.items():
        project = None if in_one_vault else code
        missed += [text for n, text in enumerate(each["related"]) if f"{code}{n}" not in given(text, project)]
        noisy += [text for text in each["unrelated"] if given(text, project)]

    # Of 72 and 108. One language that stops working costs more than this.
    assert len(missed) <= 1 and len(noisy) <= 1, (missed, noisy)


def test_one_word_finds_its_note_in_another_form(home):
    write_sets(home)
    words = [(code, number, word) for code, each in SETS.items() for number, word in enumerate(each["word"])]

    assert [word for code, n, word in words if [each.id for each in found(word, code)[:1]] != [f"{code}{n}"]] == []


@pytest.mark.parametrize(
    ("note", "query"),
    [
        ("Rechnung fortlaufend nummerieren", "Rechnungen"),
        ("Pagamenti tramite Stripe", "pagamento"),
        ("Betalingen lopen via Mollie", "betaling"),
        ("Fakturorna skickas automatiskt", "faktura"),
        ("Pembayaran memakai Midtrans", "membayar"),
        ("Οι πληρωμές γίνονται με κάρτα", "πληρωμή"),
        ("கோப்புகள் தினமும் நீக்கப்படும்", "கோப்பு"),
        ("Сборка идёт Dockerом", "docker"),
        ("Die Daten\u00adbank läuft lokal", "Datenbank"),
        ("Cafe\u0301 receipts are kept", "café"),
        ("在庫は毎晩同期します", "在庫の確認"),
    ],
)
def test_a_note_too_short_to_tell_its_language_is_found_too(save, note, query):
    memory = save(note)

    assert found(query) == [memory]


def test_vowel_signs_tell_words_apart(save):
    save("दिल की धड़कन")

    assert found("दाल") == []


def test_another_languages_stems_and_stop_words_leave_english_alone(save):
    pod = save("The pod is restarted when it runs out of memory.")
    save("The ship is in the dock for all of this week.")

    assert found("pod logs") == [pod] and found("docker") == []


def test_cues_may_be_in_another_language_than_their_note(save):
    memory = save("Invoices are numbered without any gaps.", cues=["wie werden die Rechnungen nummeriert"])

    assert found("Rechnung") == [memory]


@pytest.mark.parametrize("text", ["Ja, bitte weiter.", "Да, спасибо.", "Oui, merci.", "はい", "好的，繼續"])
def test_a_bare_yes_says_nothing(text):
    assert not has_keywords(text) and not understand(text).has_keywords


def test_the_english_model_is_trusted_only_on_english(home, embeddings):
    understands = semantic.start().embedder.understands
    others = [text for each in SETS.values() for text in [*each["notes"], *each["related"], *each["unrelated"]]]

    assert [text for text in others if understands(text) >= 0.5] == []
    assert understands("fix flaky checkout test") == understands("Why is the café's menu slow?") == 1


def test_a_rebuild_reads_notes_anew_and_keeps_only_english_vectors(home, embeddings, save):
    english, german = save("The invoices are numbered without gaps."), save(SETS["de"]["notes"][0])
    semantic.start(embed=None)
    keywords.recreate()

    indexing.rebuild_index()

    assert found("Rechnung") == [german] and keywords.size() == Memory.objects.count()
    assert [each.text_hash for each in Embedding.objects.all()] == [english.text_hash]
