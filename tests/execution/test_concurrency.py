"""Forked processes, Python threads and interrupts."""

import os
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import betahat as bh
from assertions import run_python
from datasets import MODEL, make_sample


@pytest.mark.skipif(not hasattr(os, "fork"), reason="this platform cannot fork")
def test_fit_in_a_forked_child():
    script = """
        import os, signal
        import numpy as np
        import betahat as bh

        bh.set_threads(2)
        values = np.random.default_rng(0).normal(size=(300_001, 5))
        def compute_se_bytes():
            return np.asarray(bh.lm_fit(values[:, 1:], values[:, 0], vcov="HC1").se).tobytes()

        expected = compute_se_bytes()
        if os.fork() == 0:
            signal.alarm(60)  # A child that hangs must not outlive the test.
            os._exit(0 if compute_se_bytes() == expected else 1)
        print(os.wait()[1], compute_se_bytes() == expected)
    """
    assert run_python(script) == "0 True"


def test_concurrent_python_threads():
    data = make_sample(150_000)
    shared_fit = bh.lm(MODEL, data)

    def compute_result_bytes(_):
        return np.r_[np.asarray(bh.lm(MODEL, data, cluster="firm").se), shared_fit.cooks_distance].tobytes()

    with ThreadPoolExecutor(8) as pool:
        results = set(pool.map(compute_result_bytes, range(12)))
    assert results == {compute_result_bytes(None)}


def test_sigint_interrupts_a_long_fit():
    # The columns are overlapping views of 80 MB. Without the interrupt, the fit would need 1e14 operations.
    script = """
        import signal, threading
        import numpy as np
        import betahat as bh

        row_count = 10_000_000
        values = np.random.default_rng(0).random(row_count + 3_000)
        columns = {f"x{start}": values[start : start + row_count] for start in range(3_000)}
        signal.signal(signal.SIGINT, signal.default_int_handler)
        threading.Timer(1.5, signal.raise_signal, [signal.SIGINT]).start()
        try:
            bh.lm("x0 ~ .", columns)
        except KeyboardInterrupt:
            print("stopped", bh.lm_fit(values[:300_000, None], values[1:300_001]).nobs)
    """
    assert run_python(script) == "stopped 300000"
