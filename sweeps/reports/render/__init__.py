"""Tables as files and on the terminal, and the HTML page."""
