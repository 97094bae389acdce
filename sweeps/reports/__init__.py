"""Tables, statistics, figures and the HTML page. Everything here reads the store and never trains."""
