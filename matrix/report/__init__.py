"""Stored runs as HTML, terminal output, Markdown, JUnit and CSV."""
