"""Ways to start a process somewhere and get its byte streams."""
