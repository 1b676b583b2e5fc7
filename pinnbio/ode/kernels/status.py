"""How a solve can end. `ode/failures.py` has the words for each."""

OK = 0
INTERRUPTED = 1
INITIAL_NOT_FINITE = 2
RATE_NOT_FINITE = 3
STEP_TOO_SMALL = 4
STEP_LIMIT = 5
BAD_TIMING = 6
EARLY_JUMP = 7
JUMP_LIMIT = 8
JUMP_NOT_FINITE = 9
CHATTER = 10
NO_STEADY_STATE = 11
ENDLESS_DOSES = 12
OUTPUT_NOT_FINITE = 13
LIKELIHOOD_NOT_FINITE = 14

# A failure is told by four numbers: its status, the time, the experiment, and the state, switch or row at fault.
FAILURE_NUMBERS = 4

MOST_STEPS = 2_000_000  # in one experiment. A small model takes them in half a second.
MOST_JUMPS = 100_000  # doses and timed events in one experiment
