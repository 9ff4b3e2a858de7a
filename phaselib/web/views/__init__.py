"""The sections and dialogs that pages consist of."""
