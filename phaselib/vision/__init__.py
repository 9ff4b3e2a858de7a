"""From frames to evidence: a frozen timm backbone and a trained head."""
