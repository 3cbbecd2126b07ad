KNOBS = {}
def K(n, d): return KNOBS.get(n, d)
