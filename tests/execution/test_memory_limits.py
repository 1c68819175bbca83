"""Under an address-space limit a fit raises MemoryError, and the interpreter remains usable."""

import sys

import pytest

from assertions import run_python

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="uses RLIMIT_AS and /proc")

CALLS = {
    "clusters": 'bh.lm("y ~ x", data, cluster=["pair", "small"]).se',
    "text clusters": 'bh.lm("y ~ x", data, cluster="text").se',
    "one effect": 'bh.lm("y ~ x | sparse", data, vcov="HC3").fixed_effects',
    "chain of effects": 'bh.lm("y ~ x | pair + link", data, weights="1 + small").leverage',
    "large factor": 'bh.lm("y ~ factor(pair %% 600)", data, vcov="HC1").se',
    "groups": 'bh.lm_by("y ~ x", data, "pair")',
    "Newey-West": 'bh.lm("y ~ x", data, vcov=bh.newey_west(1, "row")).dfbetas',
}

# Exit statuses of each child: 0 for success, 10 for MemoryError, 20 if a later small fit is wrong.
SCRIPT = """
import os, resource, warnings
import numpy as np, scipy.special, betahat as bh

warnings.simplefilter("ignore")
row = np.arange(2_000_000)
data = dict(y=np.sin(row), x=np.cos(row * 0.7), row=row, small=row % 7, pair=row // 2, sparse=row // 2 * 1_000_003)
data |= dict(link=row // 40 + row % 2, text=(row // 2).astype("S7"))
small_data = dict(y=[1.0, 3.0, 2.0, 5.0], x=[1, 2, 3, 4])
bh.lm_by("y ~ x", small_data, "I(x > 2)")

def run_with_headroom(megabytes):
    virtual_bytes = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
    limit = virtual_bytes + (megabytes << 20)
    resource.setrlimit(resource.RLIMIT_AS, (limit, limit))
    try:
        {call}
        status = 0
    except MemoryError:
        status = 10
    return status if abs(bh.lm("y ~ x", small_data).coef["x"] - 1.1) < 1e-12 else 20

statuses = []
for megabytes in (round(4 * 1.35**step) for step in range(40)):
    child_pid = os.fork()
    if child_pid == 0:
        os._exit(run_with_headroom(megabytes))
    statuses.append(os.waitstatus_to_exitcode(os.waitpid(child_pid, 0)[1]))
    if statuses[-1] != 10:
        break
print(*statuses)
"""


@pytest.mark.parametrize("name", CALLS)
def test_each_limit_gives_the_result_or_memory_error(name):
    *failure_statuses, last_status = run_python(SCRIPT.format(call=CALLS[name])).split()
    assert (set(failure_statuses), last_status) == ({"10"}, "0")
