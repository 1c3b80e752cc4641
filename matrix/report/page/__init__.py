"""What the HTML page shows, as plain data for its template and its script."""
