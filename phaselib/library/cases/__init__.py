"""A case's rows and files, and the operations on them."""
