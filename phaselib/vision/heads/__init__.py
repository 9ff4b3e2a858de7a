"""The trained parts of models, which read the features of a backbone."""
