"""From a profiled table to a model: M tasks each boost their own rows, and their trees are merged.

In reading order:

    driver               `prepare` before the tasks and `reduce` after them; start here
    settings             defaults from the size of the table (the numbers are in `core/tuning.py`)
    plan                 which rows each task trains on and holds out
      forward, repeats     the same for a log, and for rows that repeat
    choosing             which columns get learned features
    binner, rows         a batch of the table to the binned rows that tasks receive
      importance_sampling  which rows of a large majority go on
      sparse               how the rows of a wide table of zeros travel, and the features that a task unpacks
    task                 one task: learn features, select, balance, boost, score its fold, refit
      learned              features that are fitted to labels, cross-fitted on `inner_folds`:
                           `rates` of categories, and `word_weights` of prose
      cleaning             one-sided selection
      boosting             the boosting loop; `trees/` has its parts
      held_out             early stopping, and the tally of held-out margins
      linear_term          a logistic regression beside the trees, on small tables
      dequantising         values from bins, for neighbour searches, SMOTE and the linear term
    merging              the tasks' trees as one vote
      distillation         fewer trees from many tasks
    quantile_matching    held-out margins on the scale of the merged vote
    diagnostics          importances and notes

A *task* is what the user's options and the summary call a partition. *Vote* means only the mean of
the tasks' margins.

A new kind of column becomes bins in `features/encoding.py`; from there on, a feature is only its bins
and `is_category`. That encoding must not be fitted to labels, since its sample holds held-out rows.
What is fitted to labels belongs in `learned`: it is fitted on the task's training rows, and comes
back in the `TaskResult` as a table that the reduce can merge.

Whatever makes leaf values must follow `TaskConfig.directions`, the monotone constraints: boosting and
the refit do so in `trees/leaves.py`, and `linear_term` and `distillation` by themselves. Margins favour
the minority until `Training.reduce`, so directions are reversed where the positives are the majority.
"""
