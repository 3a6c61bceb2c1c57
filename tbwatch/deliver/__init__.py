"""From a file that has changed to points that are stored.

scanner -> scheduler -> reader -> inbox -> writer -> sink, and then the cursors into the state
"""
