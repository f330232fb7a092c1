"""What the records of a Claude Code transcript mean. The format is no public interface."""
