"""The database, its schema, the job queue and backups."""
