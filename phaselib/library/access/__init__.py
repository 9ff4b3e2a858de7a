"""People, accounts, sessions, permissions and the audit log."""
