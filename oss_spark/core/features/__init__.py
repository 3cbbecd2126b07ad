"""From columns to one-byte bins: what the first pass learns, and the encoding that follows."""
