"""Job execution: one supervisor, and one child process for each job kind."""
