"""Training on a dataset whose rows are divided among several processes, called *workers*.

Every worker runs the same training code on its *local* rows. Whatever depends on other workers'
rows goes through a `DistributedContext`. All reductions are independent of the order of the rows,
so any assignment of rows to workers gives the model of a single process, bit for bit.

As in MPI, a worker's *rank* is its index, and a *collective operation* is one that all workers must
call, in the same order.

- `distributed_context`: that interface, and its implementation for a single process.
- `cluster_context`: its implementation for several workers.
- `communicator`: collective operations on top of point-to-point messages.
- `shuffle`: moves per-row values between workers.
- `statistics`: sums, extrema and quantiles over all workers' rows.
- `exact_sum`, `radix_select`: the algorithms behind those sums and quantiles.
"""
