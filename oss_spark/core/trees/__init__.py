"""Oblivious trees on binned features: every node at one depth has the same split, as in CatBoost.

In the order of one boosting round, which `training/boosting.py` runs:

    ensemble      what a tree is, and how rows are scored
    gradients     each row's gradient and hessian, packed in one integer
    sampling      the rows and the features that one tree sees
    coarse_bins   a feature's 256 bins, put in order and merged into about 32 for one tree
    histograms    gradient and hessian sums by node and coarse bin
    growing       the best split at each depth
    leaves        leaf values, from all the rows
    ordering      those values, put in the order that monotone constraints ask for

A split is a table from a feature's bin to left or right, so trees know no kinds of column. A new kind
becomes bins in `features/encoding.py`. It needs code here only if its bins are cut neither as numbers
nor as categories, and then it is one more ordering in `coarse_bins`.

Monotone constraints hold tree by tree. `BinLayout.constrained` makes each split of such a feature a
threshold, `growing` gives a split no credit for going the wrong way, and `ordering` has the last word.
"""
