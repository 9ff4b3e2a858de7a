"""From audio to utterances, and from utterances to evidence about the steps."""
