"""`--once --dask`: the ordinary pass, a few runs at a time, on the workers of a Dask cluster.

`driver` lists the logs and owns the state. It sends each `job` through `scheduler` to a `task`.
"""
