"""From study files and flags to the fits that must be trained. Nothing here trains or writes."""
