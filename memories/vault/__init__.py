"""The one write path, rescans, the watcher and the audit trail."""
