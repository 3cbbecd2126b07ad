"""The numbers that were chosen by judgement or by measurement, in the order of the stages.

Changing one changes the models that are trained, but no saved model. Sizes that only suit the
processor, and constants of the model's format, are beside their code. Read these as
``tuning.NAME``, so that a test can lower a limit. An edit here compiles every kernel again.
"""

from typing import Any, NamedTuple


class BySize(NamedTuple):
    """A setting that moves smoothly, on a log scale, between the two ``MINORITY_SIZES``."""

    few: float
    many: float


# --- The profile's sample

# Distinct rows kept of each class. A wide table gets fewer, to bound the driver's memory.
MAX_SAMPLE_ROWS = 8192
MIN_SAMPLE_ROWS = 1024
MAX_SAMPLE_VALUES = 2**21

# --- Row ids

MIN_ROWS_TO_FIND_IDS = 100
MAX_REPEATS_OF_ID = 0.05  # the share of rows that may repeat an id, or lack one
ID_STANDARD_ERRORS = 4  # a number that ranks the classes by more than this is no mere name

# --- Bins and categories

# Many different whole numbers of this size may be card, account or phone numbers. An edge between
# two that are close would spell one out, so such edges keep only their leading digits.
MIN_LONG_NUMBER = 1e9
LONG_NUMBER_DIGITS = 8
# A column with more categories than one feature has bins takes several features, up to this many.
MAX_FEATURES_PER_CATEGORY_COLUMN = 16
MIN_ROWS_FOR_BIN = 10  # a rarer category teaches a tree little
# A column with more categories, or a category with fewer rows, may well name people.
MAX_CATEGORIES_FOR_NAMES = 254
MIN_ROWS_FOR_NAME = 20
# With this many bits to spare, under 1% of new categories are mistaken for a known one.
SPARE_HASH_BITS = 7
# Past 2 ** this many categories, they are counted in that many hash buckets, to bound the memory.
CATEGORY_BUCKET_BITS = 19
MIN_TIMES_MEAN_BUCKET = 4  # a bucket this much fuller than the mean holds a common category

# --- The category order

MIN_CATEGORIES_TO_ORDER = 12  # with fewer, the label alone sorts them well
# The other features by which categories are compared, and the passes over them. Both bound the time.
ORDER_REFERENCE_FEATURES = 32
ORDER_SWEEPS = 4
ORDER_PRIOR_ROWS = 5.0  # shrinks a rare category toward the middle

# --- Derived features

MAX_TIMES_IN_PAIRS = 6  # time columns whose distances from each other are features
CYCLE_SLACK = 0.15  # of a cycle: 13 days of dates cover two weeks
N_INNER_FOLDS = 6  # with the two further fits, they fill a vector register

# Rates of categories.
MIN_CATEGORIES_FOR_RATES = 32  # with fewer, a tree can single out any of them by itself
MIN_UNEXPLAINED_FOR_RATES = 0.05  # of the label's variance, after the pilot
MIN_AGREEMENT = 4.0  # in standard errors: what a column or a pair must show to get rates
MIN_VARIANCE_OF_RATES = 0.2  # in log-odds; the tasks' trees learn fainter effects better alone
MIN_GROWTH_OF_PAIR = 1.02
RANKING_PILOT_TREES = 5  # enough to take out the main effects, and too few to learn categories
# These bound the time, and the size of the model.
MAX_RATED_COLUMNS = 16
MAX_COLUMNS_IN_PAIRS = 9
MAX_CATEGORIES_WITH_RATES = 2**17  # of one column or pair
RATE_PRIOR_POSITIVES = 0.2  # shrinks a rare category toward the whole table's rate

# Prose. A column of shorter or more repeated texts is better served as categories.
MIN_DISTINCT_SHARE_OF_PROSE = 0.25
MIN_WORDS_OF_PROSE = 2.5
WORDS_BALANCE = 0.5  # 0 keeps the classes' true ratio, and 1 balances them
WORDS_EPOCHS = 3  # few passes are the regularisation
WORDS_STEP = 2.0
WORDS_L1 = 0.5  # the sum of gradients from which a token counts
WORDS_DAMPING = 0.3  # or a token's first step would be a full one, however small its gradient
WORDS_STANDARD_ERRORS = 4  # by which the scores must part the classes for a task to use them

# --- History

# In seconds. The longest window, which tells most, has a few more to choose from.
WINDOWS = (1, 60, 600, 3600, *(86_400 * days for days in (1, 7, 30, 90, 365)))
LONGEST_WINDOWS = (10, 6 * 3600, *(86_400 * days for days in (3, 14, 60, 180)))
MAX_WINDOW_SHARE = 0.5  # of the log's span: with a longer one, few rows have a full past
MIN_ROWS_IN_WINDOW = 0.02  # at an entity's mean pace. Only bursts fill such a window.
MAX_WINDOWS = 5
MAX_AMOUNTS = 3
MIN_VALUES_OF_AMOUNT = 16
MAX_NEGATIVE_SHARE = 0.05  # of an amount's values, such as refunds, for a ratio to make sense
MIN_USUAL_GAP = 0.02  # of the longest window: so much of a look-back may always be lacking
MIN_CATEGORIES_OF_ENTITY = 200  # for a note to suggest a column

# --- Default settings

# Few minority rows call for small, regularised steps; many can support bold ones.
MINORITY_SIZES = (200, 5000)
MAX_DEPTH = BySize(6, 8)
L2 = BySize(0.2, 4.0)
# The rate starts low and rises. A noisy table stops while its steps are still small, and one with
# much to learn soon takes bold ones.
FIRST_LEARNING_RATE = BySize(0.05, 0.1)
ROUNDS_PER_DOUBLING = 100
MAX_LEARNING_RATE = 0.8
# A tree's sample grows too, with the square of the rounds.
ROWS_PER_TREE = BySize(2500, 10_000)
ROUNDS_TO_DOUBLE_ROWS = 400
MAX_ROWS_GROWTH = 16
MAX_ROUNDS = 3000  # it bounds the time to fit and to score
BLIND_ROUNDS = 80  # where a task's held-out rows lack a class, and cannot tell when to stop

# --- Small tables

# Only a table that is small in both classes gains from what follows; others lose much by it.
# The *caution*, which is the product of these two, is how much of it a table gets.
CAUTION_BY_MINORITY = {500: 1.0, 2000: 0.0}
CAUTION_BY_MAJORITY = {3000: 1.0, 12_000: 0.0}  # distinct rows
# Deep splits find only noise among many features, or with too few rows for the leaves.
SMALL_DEPTH_BY_FEATURES = {25: 7, 80: 5}
SMALL_MIN_DEPTH = 5.0
SMALL_ROWS_PER_LEAF = 8
# A split's gain is multiplied by 1 plus up to this, like CatBoost's random_strength, so that splits
# which few rows cannot tell apart each have their turn.
MAX_SPLIT_NOISE = 2.0
LINEAR_TERM_WEIGHT = 0.3  # beside the trees, which weigh 1
LINEAR_MAX_FEATURES = 300  # the fit is quadratic in them
LINEAR_MAJORITY_ROWS = 3000  # bounds the time of the fit
LINEAR_L2 = 20.0
LINEAR_MAX_DEVIATIONS = 4.0  # farther values must not steer the line
LINEAR_NEWTON_STEPS = 5
LINEAR_DAMPED_STEPS = 2  # of those: the first would overshoot where the line is about to rise
LINEAR_TREE_DEPTH = 5  # a staircase of 32 steps follows a line closely enough

# --- The pilot: quick, and good enough to tell easy rows from hard ones

PILOT_SETTINGS: dict[str, Any] = {
    "algorithm": "logistic",
    "caution": 0.0,
    "n_rounds": 20,
    "max_depth": 6,
    "learning_rate": 0.5,
    "max_learning_rate": 0.5,
    "rows_per_tree": 3000,
    "l2": 2.0,
}

# --- Validation forward in time

LATE_SHARE = 0.25  # of the minority's rows are held out
N_STRETCHES = 20  # of the held-out time. How the figures vary among them widens the intervals.
MAX_MISSING_TIMES = 0.01  # a time that is often missing is not that of the event
MAX_DAYS_OF_PLAIN_LOG = 3 * 366  # dates that span longer may describe people or accounts
MAX_RANK_CORRELATION = 0.9  # beyond it a feature restates the date, as an age does a birth date
MIN_FLATTERY = 0.01  # in ROC AUC: what random folds must add for a date to be the event's
# And by this many standard errors, which leave out the pilots' own noise, about as large again.
FLATTERY_STANDARD_ERRORS = 3.5

# --- Repeated rows

MIN_REPEATING_SHARE = 0.8  # of the majority's rows, for a table in which rows usually recur
MIN_CLASHING_SHARE = 0.25  # of the minority's distinct rows that occur in the majority too
MIN_BINS_OF_MEASUREMENT = 100  # two rows do not share such a number by chance
COMMON_TIMES_TYPICAL = 32  # a row with this many times the typical copies is no accident of a join
MAX_DEALT_COPIES = 4096  # more copies are dealt in this many equal bundles, to bound the time

# --- Tasks

MIN_TASKS = 4  # as in the paper; it also bounds a fold at a quarter of the rows
MAX_TASKS = 16  # that a table gets by its size: each adds to the time to score
# A task's budget, for each class. It bounds the memory whatever the size of the table.
MAX_TASK_ROWS = 1_000_000
MAX_TASK_BYTES = 2**26
# Tasks share majority rows where a disjoint share would be smaller than this, or outnumbered.
MIN_TASK_MAJORITY = 30_000
MIN_TASK_MAJORITY_PER_MINORITY = 4

# --- Importance sampling of the majority

# It keeps the most of: this many rows, this many for each minority row, and this share.
MIN_KEPT_ROWS = 40_000
MIN_KEPT_PER_MINORITY = 8
MIN_KEPT_SHARE = 1 / 6
MIN_REDUCTION = 1.5  # a majority that would shrink by less is not worth a pilot
UNIFORM_SHARE = 0.15  # of the kept rows is drawn uniformly, which bounds every weight
PILOT_ODDS_POWER = 0.8  # 0 would sample uniformly, and 1 in proportion to the pilot's odds

# --- Neighbours

SELECTION_FEATURES = 4  # over which a task measures distances
# Condensing removes about one in this many of a block's majority, and the search grows with it.
MINORITY_PER_BLOCK = 12
MAX_BLOCK_ROWS = 1024
SAMPLE_ROWS_PER_BLOCK = 12  # enough to learn the cuts between the blocks of a neighbour search
SMOTE_BLOCK_ROWS = 4096  # SMOTE searches the minority alone, so it can afford larger blocks

# --- Growing a tree

# Each tree sees a random subset of the features, like LightGBM's feature_fraction.
FEATURE_FRACTION = 0.5
MIN_FEATURES_PER_TREE = 4
# On wide tables the subset grows with the square root of the width, to bound the cost of a tree.
FEATURES_PER_SQRT_WIDTH = 2.5
# The draw is biased toward features that have gained. Among few features variety is worth more, so
# the bias rises by 1 for every so many features, and on a small table only beyond a first number.
FEATURES_PER_UNIT_OF_BIAS = 8
MAX_FEATURE_BIAS = 16
SMALL_UNBIASED_FEATURES = 100
# Before any tree has gained, features share this many trees' worth by what each says alone.
PRIOR_GAIN_TREES = 3.0
PRIOR_GAIN_POWER = 4  # leaves weak features next to none of it
MAX_NEWTON_STEP = 3.0  # a leaf with almost no hessian would overshoot without bound

# --- Early stopping

ROUNDS_PER_STAGE = 10  # between two looks at the held-out loss
NEGLIGIBLE_LOSS = 0.01  # a gain in log loss, for each held-out minority row
# Calibration will undo a task's overconfidence, so the loss is that of margins times this.
STOPPING_MARGIN_FACTOR = 0.7
# The merged vote averages away much of what one task overfits, so a task is patient. It waits this
# many stages after the best, or this share of the stages that led to it, whichever is more.
PATIENCE_STAGES = 4  # twice as many at full caution, where the held-out loss is noisy
PATIENCE_SHARE = 0.35

# --- The merge

# Where the user asks for more tasks than this, and than the table needs, their vote is distilled.
MAX_UNDISTILLED_TASKS = 8
# That keeps this many tasks' trees, or as many as the table needs, and adds two tasks' worth.
DISTIL_KEPT_TASKS = 5
DISTIL_ADDED_TASKS = 2
DISTIL_LEARNING_RATE = 0.3
DISTIL_L2 = 10.0
N_MIXED_ROWS = (6144, 2048)  # for quantile matching: from rows of the majority, and of the minority
# The share of a mixed row's features that come from another row, by the size of the minority.
# Trees learn a few rows by heart, so those must change much. Mixing many would only distort them.
MIXED_SHARE_BY_MINORITY = {30: 0.4, 3000: 0.1}

# --- Calibration, intervals and goals

MIN_CALIBRATION_SLOPE = 0.01  # a useless vote gives nearly the base rate, and still keeps its order
# The priors of the slope and the intercept, in rows: they decide only with next to no data.
CALIBRATION_L2 = (1.0, 1e-3)
# Where the classes' weights differ, this many rows for each e-fold steady the slope.
SMOOTHED_ROWS_PER_LOG_RATIO = 2
# Held-out scores come from single tasks, and stand in for those of the merged vote. In simulations
# with a known truth, the vote's figures are higher by up to this much in log-odds,
MERGING_GAIN = 0.15
# and a threshold acts on it like one that is up to this far away in log-odds.
THRESHOLD_ERROR = 0.06
MAX_ALERT_RATIO = 2.5  # of the bounds of the alert rate, for the goal `top` to count as met

# --- Importances and notes

IMPORTANCE_ROWS = 128  # of each class: enough to rank the columns
MIN_GIVEAWAY_SEPARATION = 0.97  # a column that one split separates this well may be a leak
# A column with this many categories and this share of the importances may not carry over to new ones.
MIN_CATEGORIES_FOR_NOTE = 100
MIN_IMPORTANCE_FOR_NOTE = 0.2

# --- The samplers

LITTLE_REMOVED = 0.05  # of the majority; whoever hoped for a balanced table should be told
