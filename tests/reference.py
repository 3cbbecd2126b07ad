"""Slow, obvious twins of the kernels."""

import numpy as np
import pandas as pd


def distances(table, scale=False):
    """Squared: Euclidean over numbers, plus 1 for each category that differs."""
    total = np.zeros((len(table), len(table)))
    for _, column in pd.DataFrame(table).items():
        if column.dtype == object:
            codes = pd.factorize(column)[0]
            total += codes[:, None] != codes
        else:
            values = column.to_numpy(float)
            total += ((values[:, None] - values) / (values.std() if scale else 1)) ** 2
    return total


def condense(d, y, order, rule):
    """The rows of C. ``order`` lists the majority, starting with x0."""
    minority, kept = np.flatnonzero(y), [order[0]]
    for row in order[1:]:
        rivals = kept if rule == "sequential" else kept[:1]
        if not d[row, rivals].min() < d[row, minority].min():
            kept.append(row)
    return sorted([*minority, *kept])


def without_links(d, y, rows):
    def is_link(a, b):
        others = [z for z in rows if z not in (a, b)]
        return not ((d[a, others] < d[a, b]) | (d[b, others] < d[a, b])).any()

    minority = [row for row in rows if y[row]]
    kept, paired = [], set()
    for a in rows:
        partners = [] if y[a] else [b for b in minority if b not in paired and is_link(a, b)]
        if not partners:
            kept.append(a)
        elif d[a, partners[0]] == 0:  # among identical rows, a link is a pair
            paired.add(partners[0])
    return kept


def select(d, y, order, method, rule):
    rows = list(range(len(y))) if method == "tomek" else condense(d, y, order, rule)
    return rows if method == "cnn" else without_links(d, y, rows)


def leaves(features, sides, bins):
    """``bins`` is (rows, features)."""
    return np.array(
        [
            sum(
                int(side[row[f]]) << depth
                for depth, (f, side) in enumerate(zip(features, sides, strict=True))
            )
            for row in bins
        ]
    )


def margins(trees, bins):
    values = [
        trees.leaf_values[t][leaves(trees.features[t], trees.sides[t], bins)]
        for t in range(len(trees))
    ]
    return np.sum(values, axis=0, dtype=float)


def tree_score(leaf_of, gradients, hessians, l2):
    return sum(
        gradients[leaf_of == leaf].sum() ** 2 / (hessians[leaf_of == leaf].sum() + l2)
        for leaf in np.unique(leaf_of)
    )


def best_split_score(bins, leaf_of, gradients, hessians, l2, is_category):
    """The best score that one more split gives, trying every cut or subset."""
    best = 0
    for column, category in zip(bins.T, is_category, strict=True):
        values = np.unique(column)
        if category:
            splits = [
                np.isin(column, values[np.array(chosen, bool)])
                for chosen in np.ndindex(*[2] * len(values))
            ]
        else:  # missing values, in bin 0, may go either way
            splits = [
                (column > cut) | (missing & (column == 0))
                for cut in values
                for missing in (False, True)
            ]
        best = max(best, *(tree_score(2 * leaf_of + s, gradients, hessians, l2) for s in splits))
    return best


def leaf_values(trees, bins, y, weights, algorithm, rate, l2, toward_parent):
    """The value that each tree's leaves should get, as log-odds, given the trees' splits."""
    signs, balance = 2.0 * y - 1, np.log(weights[y == 0].sum() / weights[y == 1].sum())
    log_odds, values = np.full(len(y), -balance), []
    for features, sides in zip(trees.features, trees.sides, strict=True):
        leaf_of = leaves(features, sides, bins)
        if algorithm == "logistic":
            wrong = 1 / (1 + np.exp(signs * log_odds))
            w, hessian = weights * wrong, weights * wrong * (1 - wrong)
        else:
            w = hessian = weights * np.exp(-signs * log_odds / 2)
        plus, minus, h = (
            np.bincount(leaf_of, a, trees.leaf_values.shape[1])
            for a in (w * y, w * (1 - y), hessian)
        )
        if algorithm == "discrete":
            error = np.minimum(plus, minus).sum() / w.sum()
            value = np.where(plus > minus, 1, -1) * rate * np.log((1 - error) / error)
        else:
            step, all_leaves = np.zeros(len(h)), np.arange(len(h))
            for depth in range(1, len(features) + 1):
                same_node = all_leaves[:, None] % 2**depth == all_leaves % 2**depth
                step = (same_node @ (plus - minus) + l2 * step * toward_parent) / (
                    same_node @ h + l2
                )
            value = rate * np.clip(step, -3, 3) * (2 if algorithm == "gentle" else 1)
        log_odds += value[leaf_of]
        values.append(value)
    return np.array(values)
