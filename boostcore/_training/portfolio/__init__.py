"""`preset="best"`: a weighted average of several gradient boosting models, the *members*.

`trainer.PortfolioTrainer` bins the rows and selects the validation plan once. It then trains one
member after another, each with a `BoostingTrainer`, and fits the weights again after each.

- `members`: the configurations of the members, relative to that of the auto preset.
- `member_factory`: the shared data, and the splits of each member with its derived features.
- `derived_search`: the search for derived features. `derived_sample` holds its rows, and
  `derived_candidates` and `derived_projections` generate its candidates.
- `member_fit`: the training of one member, with its raw scores on the held-out rows.
- `weighting`: the weights that minimize the loss on those rows.
- `history`: the history of the average.
- `member_table`: the record of what was trained and kept.
"""
