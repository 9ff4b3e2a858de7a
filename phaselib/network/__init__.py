"""URLs, downloads, the SSRF guard and the model hub."""
