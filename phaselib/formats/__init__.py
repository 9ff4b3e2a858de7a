"""Reading annotation files as timelines in seconds, and writing timelines to them."""
