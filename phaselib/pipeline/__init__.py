"""From a recording to its analysis: sampling, video, speech and their fusion."""
