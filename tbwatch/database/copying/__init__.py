"""Merges one store into another, a run at a time. It only adds, so it can be stopped and repeated.

`origin` reads the store that is copied. `run` brings a run's points, under the file contents that `contents`
has matched and but for what `marks` keeps out, and then its `verdicts` and hyperparameters.

Receipts are left behind: the target is another store, and watchers send it all that they still have.
"""
