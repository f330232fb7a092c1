"""Recall test sets: loading one, writing it as a vault, and its metrics."""

import ast
import json
import random
import re
import sysconfig
import uuid
from pathlib import Path

DEVELOPER = Path(__file__).parent.parent / "fixtures" / "recall"


def rows(file):
    return [json.loads(line) for line in Path(file).read_text("utf-8").splitlines() if line.strip()]


def note_id(label):
    return str(uuid.uuid5(uuid.NAMESPACE_URL, label))


def short_ids(labels):
    return {note_id(label)[:8] for label in labels}


def write_notes(vault, corpus, *, cues=True):
    folder = vault / "memem" / "memories"
    folder.mkdir(parents=True, exist_ok=True)
    for row in corpus:
        front = {key: value for key, value in row.items() if key != "content" and (cues or key != "cues")}
        front |= {key: note_id(row[key]) for key in ("id", "replaced_by") if row.get(key)}
        lines = [f"{key}: {json.dumps(value, ensure_ascii=False)}" for key, value in front.items() if value]
        text = "\n".join(["---", *lines, "---", row["content"], ""])
        (folder / f"{front['id']}.md").write_text(text, "utf-8")


def filler(count, projects):
    """Notes of real technical prose that answer no query: sentences from Python's own docstrings."""
    sentences = set()
    for file in sorted(Path(sysconfig.get_path("stdlib")).glob("*.py")):
        for node in ast.walk(ast.parse(file.read_bytes())):
            if isinstance(node, ast.FunctionDef | ast.ClassDef):
                parts = " ".join((ast.get_docstring(node) or "").split()).split(". ")
                sentences |= {part for part in parts if 40 < len(part) < 160 and ">>>" not in part}
    pool, chance = sorted(sentences), random.Random(0)
    for number in range(count):
        first, *rest = chance.sample(pool, 3)
        yield {
            "id": f"filler-{number}",
            "title": first[:60],
            "content": ". ".join([first, *rest]),
            "project": projects[number % len(projects)],
            "importance": chance.randint(1, 5),
            "created": f"2026-{chance.randint(1, 9):02}-{chance.randint(1, 28):02}",
        }


def metrics(results):
    """Each result is a query, the short ids that search ranked, and those that the hook injected."""
    hit1, hit5, delivered, silent, precise = [], [], [], [], []
    for query, ranked, injected in results:
        relevant = short_ids(query["relevant"])
        fitting = relevant | short_ids(query.get("acceptable", []))
        precise += [id in fitting for id in injected]
        if relevant:
            hit1.append(bool(relevant & set(ranked[:1])))
            hit5.append(bool(relevant & set(ranked[:5])))
            delivered.append(bool(relevant & set(injected)))
        else:
            silent.append(not injected)
    found = {"hit@1": hit1, "hit@5": hit5, "delivered": delivered, "silent": silent, "precision": precise}
    return {name: sum(values) / len(values) for name, values in found.items() if values}


def ask(home, queries):
    """Each query goes to a running server's search, and to its prompt hook as the first prompt of a session."""
    for query in queries:
        found = home.api("/recall", {"query": query["query"], "project": query["project"], "limit": 5})["results"]
        folder = "" if query["project"] == "general" else str(home.path / query["project"])
        event = home.event("UserPromptSubmit", session_id=str(uuid.uuid4()), cwd=folder, prompt=query["query"])
        context = home.api("/hooks", event).get("hookSpecificOutput", {}).get("additionalContext", "")
        yield query, [each["id"][:8] for each in found], re.findall(r"(?m)^\[([0-9a-f]{8}), ", context)
