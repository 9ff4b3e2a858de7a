"""One script per page, with layout only. A file's name is its URL path."""
