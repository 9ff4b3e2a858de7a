"""On-demand transcoding for the video players, in child processes of the web server."""
