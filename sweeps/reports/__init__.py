"""Turns a store into tables, figures and a page, in five steps. `build.py` takes them in order.

results/      One long frame of each study's chosen fits
comparison/   Which datasets and columns count, and their averages, ranks and tests
kinds/        A function for each table and figure, found by its name in one registry
wording/      Templates that are given numbers
output/       CSV, Markdown, LaTeX, images, the page and the terminal
"""
