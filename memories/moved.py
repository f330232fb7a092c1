"""Modules that a release had at another path. Importing an old path gives the module that now does its job.

Where a released signature has changed, its package's `released` folder has a wrapper of the old name, which wins.
"""

import sys
from importlib import import_module
from importlib.machinery import ModuleSpec
from pathlib import Path
from types import ModuleType

MOVED = {
    "memem_site.housekeeping": "memem_site.daemon.retention",
    "memem_site.server": "memem_site.daemon.server",
    "memem_site.upkeep": "memem_site.daemon.threads",
    "memories.audit": "memories.storage.audit",
    "memories.backup": "memories.system.backup",
    "memories.conflicts": "memories.search.contradictions",
    "memories.deferred": "memories.system.deferred",
    "memories.files": "memories.system.files",
    "memories.git": "memories.system.git",
    "memories.mirror": "memories.storage.rows",
    "memories.neighbours": "memories.search.neighbours",
    "memories.pages": "memories.generated.pages",
    "memories.playbooks": "memories.generated.playbooks",
    "memories.private": "memories.safety.private",
    "memories.processes": "memories.system.processes",
    "memories.redaction": "memories.safety.redaction",
    "memories.screening": "memories.storage.screening",
    "memories.secret_values": "memories.safety.secret_values",
    "memories.state": "memories.system.state",
    "memories.steering": "memories.safety.injection",
    "memories.store": "memories.storage.writer",
    "memories.sync": "memories.storage.rescan",
    "memories.tombstones": "memories.storage.tombstones",
    "memories.trash": "memories.storage.trash",
    "memories.vault": "memories.storage.vault",
    "mining.chats": "mining.conversations.chat_exports",
    "mining.chores": "mining.lessons.enrichment",
    "mining.claude": "mining.llm.claude_cli",
    "mining.dialogue": "mining.conversations.messages",
    "mining.discovery": "mining.conversations.discovery",
    "mining.estimate": "mining.lessons.estimate",
    "mining.evidence": "mining.lessons.evidence",
    "mining.extraction": "mining.lessons.extraction",
    "mining.failures": "mining.llm.failures",
    "mining.gateway": "mining.llm.gateway",
    "mining.judgements": "mining.lessons.settlement",
    "mining.ledger": "mining.llm.ledger",
    "mining.lines": "mining.sources.jsonl",
    "mining.pieces": "mining.lessons.chunks",
    "mining.planner": "mining.jobs.planner",
    "mining.positions": "mining.conversations.positions",
    "mining.queue": "mining.jobs.queue",
    "mining.reading": "mining.conversations.ingest",
    "mining.reconcile": "mining.lessons.reconcile",
    "mining.rules": "mining.lessons.rules",
    "mining.sessions": "mining.lessons.miner",
    "mining.supervisor": "mining.jobs.supervisor",
    "mining.transcript": "mining.sources.claude_code",
    "mining.worker": "mining.jobs.worker",
    "recall.loaded": "recall.already_loaded",
    "recall.passages": "recall.transcripts",
    "recall.standing": "recall.session_start",
}


class _OldPaths:
    """A finder and its loader. Their base classes in importlib.abc would slow every start."""

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        return ModuleSpec(name, self) if name in MOVED else None  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        package, _, name = module.__name__.partition(".")
        has_wrapper = Path(sys.modules[package].__path__[0], "released", f"{name}.py").exists()
        successor = f"{package}.released.{name}" if has_wrapper else MOVED[module.__name__]
        sys.modules[module.__name__] = import_module(successor)


# First, or a file that an upgrade left at an old path would be loaded beside its successor.
sys.meta_path.insert(0, _OldPaths())
