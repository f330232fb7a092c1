"""What passes between the vault and the world: playbooks, imports, other machines, and teammates."""
