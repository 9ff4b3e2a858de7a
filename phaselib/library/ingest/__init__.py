"""Creating cases from recordings, uploads, URLs and annotation files."""
