"""The detectors that a study can name, behind one small interface."""
