"""MCM and AutoMCM as sweep methods, and the measurements of MCM other than its accuracy."""
