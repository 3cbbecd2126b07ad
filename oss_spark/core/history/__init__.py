"""Features from each card's, device's or patient's own earlier rows in a log.

    recipe     what a model saves: the columns, the windows, and each feature in words
    events     a batch of the log as the few numbers that history needs
    windows    the features, from events that are sorted by entity and time
    scan       the same from events in any order, and what to keep of them for later ones
    coverage   whether a log reaches back far enough to be scored
    in_memory  all of that for a table in memory; `workflows/history.py` does it on an engine

A row at time t sees the rows before t, and the labels of the rows before t less the label delay.
"""
