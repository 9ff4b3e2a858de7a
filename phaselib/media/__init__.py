"""Reading and writing recordings by time in seconds. Frame numbers and PTS values stay internal."""
