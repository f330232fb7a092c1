"""The pages that memem writes into the vault: the index and the playbooks."""
