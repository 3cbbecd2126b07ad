"""Our time beside the fastest peer's, on the same rows and cores, with all defaults.

    python scripts/bench_speed.py --data DIR                  # everything
    python scripts/bench_speed.py fit --tables 1000000x30     # one part; needs no data

Run nothing else meanwhile.
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd

import speed_laptop
import speed_local
import speed_spark
from tables import print_table

LARGE = "creditcard flights-cancelled covtype-4-vs-2 donors kdd99-http kdd99-probe skin"
PARTS = {
    "fit": (
        speed_local.fit,
        f"{LARGE} 1000000x30 10000000x30 500000x12-text 300000x300-sparse 400000x20 300000x200",
    ),
    "small": (
        speed_local.fit,
        "5000x20 hypothyroid ozone wine-quality mammography letter-z adult 40000x30 8000x2000",
    ),
    "wide": (speed_local.wide, "50000x20000x20 200000x20000x100 500000x20000x100"),
    "score": (speed_local.score, "creditcard flights-cancelled 1000000x30"),
    "select": (
        speed_local.select,
        "60000x30 creditcard covtype-4-vs-2 200000x6 TomekLinks:60000x30 CondensedNearestNeighbour:10000x20",
    ),
    "repeats": (speed_local.repeats, "kdd99-http donors"),
    "blocks": (speed_local.blocks, "100000x30 1000000x30 creditcard flights-cancelled"),
    "cores": (speed_local.cores, "creditcard 1000000x30"),
    "compilation": (speed_local.compilation, "flights-cancelled"),
    "spark": (speed_spark.spark, "creditcard 2700000x30 2700000x100-sparse"),
    "samplers": (speed_spark.samplers, "670000x30 6700000x30"),
    "selections": (speed_spark.selections, "130000x30"),
    "laptop": (speed_laptop.laptop, "creditcard.parquet creditcard.csv ieee-fraud.csv"),
    "commands": (speed_spark.commands, "creditcard.parquet ieee-fraud.csv"),
}


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("parts", nargs="*", metavar="PART", help=", ".join(PARTS))
    parser.add_argument(
        "--data", type=Path, help="the public tables; without it, only synthetic ones"
    )
    parser.add_argument("--tables", nargs="+")
    args = parser.parse_args()
    for part in args.parts or PARTS:
        measure, usual = PARTS[part]
        names = [
            n
            for n in args.tables or usual.split()
            if args.data or n.rpartition(":")[2][0].isdigit()
        ]
        if names:
            results = pd.DataFrame(measure(args.data, names)).set_index("table")
            print(f"## {part}\n")
            print_table(results)
            if part in ("fit", "small"):
                print(
                    f"Geometric mean of the ratios: {np.exp(np.log(results['ratio']).mean()):.2f}\n"
                )


if __name__ == "__main__":
    main()
