"""The stated limits. Input past one is refused before anything is allocated for it."""

SPEC_BYTES = 256 * 2**20
WEIGHTS = 10_000_000
EXPRESSION_DEPTH = 100
# Numbers, names and operators in one formula, with the activations that it uses written out.
FORMULA_PARTS = 20_000
# Cells, arrows and line ends in `data { }`, unless the rows are plain numbers, which are read in one call.
ROW_PARTS = 300_000
TRUTH_TABLE_INPUTS = 16
# Listed by a spec's `try`s. Each is checked before a sweep starts; the grid that they span may be far larger.
SWEPT_VALUES = 1_000
SWEEP_TRIALS = 10_000
# J'J has weights^2 entries and each step factorises it, so past this lbfgs is always the better method.
LM_WEIGHTS = 4_000
PARAMETERS = 100
DERIVATIVES = 100_000  # for one row: classes or quantities, times columns
WINDOW_ROWS = 4096  # so that an integer header's sums fit 64 bits
WINDOW_SIGNALS = 64
FORECAST_STEPS = 1000
SEASON_STEPS = 1500
LOOK_BACK = 6000
BINS = 256
MEMBERS = 256
POLYNOMIAL_DEGREE = 32
POLYNOMIAL_TERMS = 5_000
GENERATED_ROWS = 1_000_000
CLASSES = 2_000
CATEGORIES = 10_000  # units for one input column; rarer categories get none
