import multiprocessing
import threading
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import numpy as np
import pytest
from experiments import dies_at_three, noisy_filter
from numpy.testing import assert_allclose, assert_array_equal

from blocktap.graphs import FailedTrialsWarning, study

SPAWN = multiprocessing.get_context("spawn")


def test_results_are_labelled_by_setting_and_seed():
    results = study(lambda seed, a, b: {"n": seed + a * b, "row": [seed, a]}, [1, 5], {"a": [1, 2, 3], "b": [10, 20]})
    assert_array_equal(results["n"], np.add.outer(np.outer([1, 2, 3], [10, 20]), [1, 5]))
    assert results["row"].shape == (3, 2, 2, 2)
    assert_array_equal(results.values("n", a=2, b=20), [41, 45])
    assert_array_equal(results.mean("n", b=10), [13, 23, 33])
    assert_array_equal(results.median("row", a=3, b=10), [3, 3])
    assert results.std("n", a=1, b=10) == 2
    frame = results.to_frame()
    assert list(frame) == ["a", "b", "seed", "n", "row"]
    assert frame.groupby("a")["n"].mean().tolist() == [18, 33, 48]
    assert str(results).splitlines()[:2] == ["a  b   n", "1  10  13 ± 2"]


def test_a_lone_result_needs_no_name_and_may_be_complex():
    results = study(lambda seed: np.array([seed, 1j]), 3)
    assert_array_equal(results.mean(), [1, 1j])
    assert results["value"].shape == (3, 2)


def test_values_may_have_labels_or_be_arrays():
    results = study(lambda seed, f, x: f(x), 1, {"f": {"least": min, "most": max}, "x": np.array([[1, 2], [3, 4]])})
    assert results.mean(f="most", x=[3, 4]) == 4
    assert results.to_frame()["f"].tolist() == ["least", "least", "most", "most"]


def test_shorter_results_are_padded_and_left_out_of_the_mean():
    results = study(lambda seed: np.full(seed + 1, seed), 2)
    assert_array_equal(results.values(), [[0, np.nan], [1, 1]])
    assert_array_equal(results.mean(), [0.5, 1])


@pytest.mark.parametrize("odd", [np.nan, np.inf])
def test_what_an_experiment_returns_is_not_averaged_away(odd):
    assert_array_equal(study(lambda seed: odd if seed else 1.0, 3).mean(), odd)


def test_trials_share_neither_settings_nor_results():
    buffer = np.zeros(1)

    def experiment(seed, seen):
        seen.append(seed)
        buffer[0] = len(seen) + seed
        return buffer

    assert_array_equal(study(experiment, 3, {"seen": [[]]}).values().ravel(), [1, 2, 3])


def with_one_failure(executor=None):
    with pytest.warns(FailedTrialsWarning, match=r"(?s)1 of 8 trials.*seed 2, std=1.*unlucky"):
        return study(noisy_filter, 4, {"std": [0.1, 1]}, executor)


def test_a_failed_trial_is_reported_and_the_others_are_kept():
    results = with_one_failure()
    assert [(trial.seed, trial.settings) for trial in results.failures] == [(2, {"std": 1})]
    assert_allclose(results.mean("y", std=1), np.mean([noisy_filter(seed, 1)["y"] for seed in (0, 1, 3)], axis=0))
    assert results.to_frame()["failure"].notna().tolist() == [False] * 6 + [True, False]


def assert_as_serial(executor):
    serial, parallel = with_one_failure(), with_one_failure(executor)
    for name in serial.names:
        assert_array_equal(parallel[name], serial[name])


def test_threads_give_the_serial_numbers():
    with ThreadPoolExecutor(3) as executor:
        assert_as_serial(executor)


def test_processes_give_the_serial_numbers_and_a_dead_one_loses_no_finished_trial():
    with ProcessPoolExecutor(1, SPAWN) as executor:
        assert_as_serial(executor)
        with pytest.raises(ValueError, match=r"(?s)every trial.*(pickle|local object)"):
            study(lambda seed: seed, 2, executor=executor)
        with pytest.warns(FailedTrialsWarning, match="BrokenProcessPool"):
            results = study(dies_at_three, 5, executor=executor)
    assert_array_equal(results.values(), [0, 1, 2, np.nan, np.nan])


def test_dask_gives_the_serial_numbers(tmp_path):
    import dask
    from dask.distributed import Client, LocalCluster

    loopback = {"host": "127.0.0.1", "protocol": "tcp", "dashboard_address": None}
    status_port = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}  # the scheduler always opens one
    with (
        dask.config.set(temporary_directory=str(tmp_path)),
        LocalCluster(n_workers=2, threads_per_worker=1, scheduler_kwargs=status_port, **loopback) as cluster,
        Client(cluster) as client,
    ):
        assert_as_serial(client)
        assert_as_serial(client.get_executor())


def test_an_interruption_cancels_the_trials_that_wait():
    started, release = [], threading.Event()

    def experiment(seed):
        started.append(seed)
        if seed == 0:
            raise KeyboardInterrupt
        return release.wait(10)

    with ThreadPoolExecutor(1) as executor:
        with pytest.raises(KeyboardInterrupt):
            study(experiment, 50, executor=executor)
        release.set()
    assert started in ([0], [0, 1])


def test_progress_is_shown_when_asked_for_and_kept_out_of_logs(capsys):
    study(float, 7, progress=True)
    assert "/7" in capsys.readouterr().err
    study(float, 7)
    assert not capsys.readouterr().err


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((3,), "experiment must be a function"),
        ((float, 0), "seeds must be a whole number"),
        ((float, [1, 1]), "distinct"),
        ((float, 10**12), "limited to"),
        ((float, 2, [0, 10]), "grid must map"),
        ((float, 2, {"snr": 10}), r"grid\['snr'\] must be a list"),
        ((float, 2, {"snr": []}), "no values"),
        ((float, 2, {"seed": [1]}), "other than 'seed'"),
        ((float, 2, dict.fromkeys("abcdefg", range(10))), "number of trials"),
        ((float, 2, None, ThreadPoolExecutor), "executor must be"),
        ((lambda seed: None, 2), "(?s)every trial.*is None"),
        ((lambda seed: 1, 2, {"snr": [1]}), "(?s)every trial.*snr"),
    ],
)
def test_bad_arguments_are_named(arguments, message):
    with pytest.raises(ValueError, match=message):
        study(*arguments)


def test_unknown_names_and_labels_are_named():
    results = study(lambda seed, snr: {"error": 1, "time": 2}, 1, {"snr": [0, 10]})
    for call, message in [
        (lambda: results.mean(), "name one"),
        (lambda: results["eror"], "did you mean 'error'"),
        (lambda: results.mean("error", sn=0), "did you mean 'snr'"),
        (lambda: results.mean("error", snr=5), r"one of \[0, 10\]"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()
