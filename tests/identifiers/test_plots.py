import matplotlib.pyplot as plt
import numpy as np
import pytest
from figures import shown  # noqa: F401
from numpy.testing import assert_allclose, assert_array_equal
from scipy import signal

from blocktap.blocks import (
    FIR,
    IIR,
    Envelope,
    Gain,
    GaussianNoise,
    Offset,
    Polynomial,
    Process,
    Saleh,
    Saturation,
    StateSpace,
    Sum,
    Tanh,
    white,
)
from blocktap.graphs import Graph, feedback, hammerstein, nln, series, study, wiener
from blocktap.identifiers import (
    RLS,
    OutputError,
    normalise,
    plot_history,
    plot_learning_curves,
    plot_model,
    plot_output,
    plot_residuals,
    plot_run,
    plot_step,
    validate,
)

PLANT = wiener(FIR([1, 0.37, -0.58]), Tanh(), GaussianNoise(0.05), sample_rate=100)
U = white(500, seed=0)
Y = PLANT.simulate(U, seed=0)["y"]


@pytest.fixture(scope="module")
def fit():
    return OutputError(PLANT).fit(U, Y)


def lines(panel):
    """Each line's points by label."""
    return {line.get_label(): line.get_xydata().T for line in panel.lines}


def legend(panel):
    return [text.get_text() for text in panel.get_legend().get_texts()]


def test_a_run_has_a_panel_for_each_tap_on_its_own_clock():
    stream = PLANT.stream(taps="linear", seed=0)
    stream.push(U[:100])
    run = stream.push(U[100:])
    for panel, tap in zip(plot_run(run), run, strict=True):
        assert panel.get_ylabel() == tap
        assert_allclose(panel.lines[0].get_xydata().T, [np.arange(100, 500) / 100, run[tap]])


def test_a_complex_signal_shows_both_parts():
    drawn = lines(plot_run({"z": [1 + 2j, 3]})[0])
    assert_array_equal([drawn["real"][1], drawn["imaginary"][1]], [[1, 3], [2, 0]])


def test_a_long_signal_keeps_its_spikes_and_gaps_and_shows_its_samples_when_zoomed():
    x = white(1_000_000, seed=0)
    x[654_321], x[-1], x[100_000:200_000], x[654_322] = 50, -40, np.nan, np.nan
    upper, lower = plot_run({"x": x, "minus": -x})
    at, values = upper.lines[0].get_xydata().T
    assert len(at) < 5000
    assert (np.nanmax(values), np.nanmin(values)) == (50, -40)
    assert abs(at[np.nanargmax(values)] - 654_321) <= 500
    assert np.isnan(values[(at > 100_000) & (at < 199_000)]).all()
    lower.set_xlim(654_300, 654_400)
    at, values = upper.lines[0].get_xydata().T
    assert at[0] <= 654_300 < 654_400 <= at[-1]
    assert_array_equal(values, x[int(at[0]) : int(at[-1]) + 1])


def test_outputs_are_those_of_predict(fit):
    y = np.where(np.arange(500) == 250, np.nan, Y)
    first, second = plot_output(fit, [U, U[100:]], [y, y[100:]], [y[:5], y[100:110]])
    expected = fit.predict(U[100:], initial=y[100:110])
    assert_allclose(lines(second)["simulated"][1], expected)
    assert_allclose(lines(second)["error"][1], y[100:] - expected)
    assert_array_equal(lines(first)["measured"][1], y)
    assert second.get_title() == f"record 1: RMS error {np.sqrt(np.nanmean((y[100:] - expected)[10:] ** 2)):.3g}"


def test_an_output_band_is_shaded(fit):
    (panel,) = plot_output(fit, U, Y, level=0.9)
    assert panel.collections[0].get_paths()[0].vertices[:, 1].max() == fit.output_band(U, 0.9).upper.max()


def test_outputs_of_a_graph_with_several_ports():
    graph = Graph(["a", "b"], ["sum", "difference"]).add("sum", Sum(), "a", "b").add("difference", Sum("+-"), "a", "b")
    panels = plot_output(graph, {"b": Y, "a": U}, np.column_stack([U + Y, U]))
    assert_allclose([lines(panel)["error"][1] for panel in panels], [0 * Y, Y], atol=1e-15)


def test_residual_panels_show_the_echo_and_the_bend_that_a_model_lacks():
    u = white(3000, seed=1)
    error = 0.3 * np.r_[np.zeros(70), u[:-70]] + 0.1 * np.abs(u) + white(3000, 0.1, seed=2)
    own, cross, curve = plot_residuals(series(Gain(1)), u, u + error)
    centred = error - error.mean()
    assert own.lines[0].get_ydata()[0] == pytest.approx(centred[1:] @ centred[:-1] / (centred @ centred), abs=1e-3)
    assert np.argmax(cross.lines[0].get_ydata()) == 70
    x, means = curve.lines[0].get_xydata().T
    assert np.corrcoef(np.abs(x), means)[0, 1] > 0.8
    assert cross.get_title() == "linear dependence: p < 1e-09"


def test_residual_panels_take_a_validation_with_complex_channels():
    graph = Graph(["a", "$b"], ["p", "q"]).add("p", FIR([1j]), "a").add("q", Sum("++"), "p", "$b")
    u, noise = (white(400, dtype=complex, seed=seed).reshape(-1, 2) for seed in (0, 1))
    result = validate(graph, u, np.column_stack(list(graph.simulate(u).values())) + noise)
    made = plot_residuals(result)
    assert len(made) == 6
    assert legend(made[4]) == ["a", "$b"]
    with pytest.raises(ValueError, match="either the result of validate alone"):
        plot_residuals(graph, None)


def test_a_fit_shows_each_block_with_its_band_and_density(fit):
    linear, static = plot_model(fit)
    frequencies, gain = lines(linear)["model"]
    response = signal.freqz(fit.model_["linear"].coefficients, worN=frequencies, fs=100)[1]
    assert_allclose(gain, 20 * np.log10(np.abs(response)))
    x, y = lines(static)["model"]
    assert_allclose(y, fit.model_["static"](x))
    assert_allclose([x[0], x[-1]], fit.training_range("linear"))
    assert static.collections[0].get_paths()[0].vertices[:, 1].max() == fit.curve_band("static", x).upper.max()
    assert legend(static) == ["model", "95 % band", "input density"]


@pytest.mark.parametrize("u", [None, U + 3])
@pytest.mark.parametrize("normal", [False, True])
@pytest.mark.parametrize("part", ["magnitude", "phase"])
def test_the_same_system_with_its_gains_and_offsets_moved_is_drawn_on_top(u, normal, part):
    truth = nln(Polynomial([1, 1, 0.1]), IIR([1, 0.5], [1, -0.5]), Tanh(2, 9), GaussianNoise())
    model = series(Polynomial([0, -2, -0.2]), Gain(2), IIR([1, 0.5], [1, -0.5]), Offset(-12), Tanh(-2, 36))
    assert_allclose(model.simulate(U)["y"][60:], truth.without_noise().simulate(U)["y"][60:])
    panels = plot_model(normalise(model, U + 3) if normal else model, u, truth=truth, part=part)
    assert len(panels) == 3
    for panel in panels:
        assert_allclose(lines(panel)["truth"], lines(panel)["model"], atol=1e-9)


@pytest.mark.parametrize("curve", [Polynomial([0, 1, 0.1j - 0.3]), Envelope(Polynomial([1, 0, 0.1j - 0.3]))])
@pytest.mark.parametrize("part", ["magnitude", "phase"])
def test_a_baseband_truth_is_drawn_on_top_although_the_input_has_a_mean(curve, part):
    u, truth = white(500, 0.3, dtype=complex, seed=0) + 0.2, wiener(FIR([2j, 0.3]), curve)
    for panel in plot_model(normalise(truth, u), u, truth=truth, part=part):
        assert_allclose(lines(panel)["truth"], lines(panel)["model"], atol=1e-9)


def test_an_envelope_truth_needs_no_input():
    truth = wiener(FIR([2j, 0.3]), Envelope(Polynomial([1, 0, 0.1j - 0.3])))
    for panel in plot_model(normalise(truth, U + 0j), truth=truth):
        assert_allclose(lines(panel)["truth"], lines(panel)["model"], atol=1e-9)


def test_the_error_in_the_title_leaves_out_an_initial_that_is_given_by_name():
    y = PLANT.without_noise().simulate(U)["y"] + np.where(np.arange(len(U)) < 50, 3.0, 0.25)
    assert plot_output(PLANT, U, y, {"y": y[:50]})[0].get_title() == "RMS error 0.25"


def test_a_wrong_overall_gain_is_not_normalised_away():
    drawn = lines(plot_model(wiener(FIR([1, 0.37, -0.58]), Tanh(gain=2)), U, truth=PLANT)[1])
    assert_allclose(drawn["model"][1], 2 * drawn["truth"][1], atol=0.05)


def test_the_truth_of_a_loop_is_matched_by_name():
    model, truth = (feedback(FIR([0, 0.5]), Saturation(limit)) for limit in (1, 0.5))
    x, y = lines(plot_model(model, truth=truth, blocks="backward")[0])["truth, as given"]
    assert_array_equal(y, np.clip(x, -0.5, 0.5))
    assert x[0] < -1


def test_an_identifier_without_bands_and_a_block_with_several_ports():
    (panel,) = plot_model(RLS(3).fit(U, Y), truth=PLANT)
    assert legend(panel) == ["model", "truth, as given"]
    graph = Graph("u", "s/0").add("s", StateSpace(0.5, [[1, 2]], [[1], [3]]), "u", "u")
    assert_allclose([gain[0] for _, gain in lines(plot_model(graph)[0]).values()], 20 * np.log10([2, 4, 6, 12]))


def test_an_amplifier_shows_am_am_and_am_pm():
    r, amplitude = lines(plot_model(series(Saleh(2, 1, 4, 9)))[0])["model"]
    _, phase = lines(plot_model(series(Saleh(2, 1, 4, 9)), part="phase")[0])["model"]
    assert_allclose([amplitude, np.radians(phase)], [2 * r / (1 + r**2), 4 * r**2 / (1 + 9 * r**2)])


def test_a_narrow_filter_gets_a_logarithmic_axis():
    panels = plot_model(series(IIR([1], [1, -0.999]), IIR([1], [1, -0.5])))
    assert [panel.get_xscale() for panel in panels] == ["log", "linear"]


def test_learning_curves_average_a_study():
    results = study(lambda seed, level: {"squares": np.full(5, level * (seed + 1)), "n": 1}, 3, {"level": [0.5, 5]})
    drawn = lines(plot_learning_curves(results))
    assert_allclose([drawn["level=0.5"][1], drawn["level=5"][1]], [[0] * 5, [10] * 5], atol=1e-12)


@pytest.mark.parametrize("window", [1, 2, 7, 1000])
def test_the_trailing_mean_holds_over_three_hundred_decibels_and_passes_over_gaps(window):
    squares = U[:100] ** 2 * np.logspace(0, -30, 100)
    squares[50] = np.nan
    windows = [squares[max(k - window + 1, 0) : k + 1] for k in range(100)]
    expected = [np.nan if np.isnan(part).all() else 10 * np.log10(np.nanmean(part)) for part in windows]
    assert_allclose(plot_learning_curves(squares, window=window).lines[0].get_ydata(), expected)


def test_a_history_shows_the_chosen_parameters_and_their_truth():
    rls = RLS(3).record_history(10).fit(U, Y)
    panel = plot_history(rls, "linear.coefficients[1]", truth=PLANT)
    assert_array_equal(lines(panel)["linear.coefficients[1]"], [rls.history_.samples, rls.history_.values[:, 1]])
    assert panel.lines[1].get_ydata()[0] == 0.37
    assert legend(plot_history(rls.history_)) == list(rls.history_.names)


@pytest.mark.parametrize("name", [r"$\frac$", '_"q"', "вход"])
def test_names_stay_text(name):
    run, model = plot_run({name: U})[0], plot_model(series(**{name: Tanh()}))[0]
    curves = plot_learning_curves({name: U**2})
    for panel in (run, model, curves):
        panel.figure.canvas.draw()
    assert (run.get_ylabel(), model.get_title(), legend(curves)) == (name, f"{name}: Tanh", [name])


def test_given_axes_are_used_and_nothing_is_shown(fit, shown):  # noqa: F811
    figure, axes = plt.subplots(5)
    assert plot_model(fit, axes=axes[:2]) == list(axes[:2])
    assert plot_run({"u": U}, axes=axes[2]) + plot_output(fit, U, Y, axes=axes[3]) == list(axes[2:4])
    assert plot_learning_curves(U**2, axes=axes[4]) is axes[4]
    assert (plt.get_fignums(), shown) == ([figure.number], [])


@pytest.mark.parametrize(
    ("plot", "message"),
    [
        (lambda: plot_run(U), "run must be"),
        (lambda: plot_run({"y": U}, "e"), "has not recorded the tap 'e'"),
        (lambda: plot_run({"y": U}, axes=[1]), "axes must be"),
        (lambda: plot_run({str(k): U for k in range(99)}), "number of panels"),
        (lambda: plot_model(RLS(3)), "no model_ yet"),
        (lambda: plot_model(U), "fitted identifier or a graph"),
        (lambda: plot_model(PLANT, blocks="statik"), "did you mean 'static'"),
        (lambda: plot_model(PLANT, truth=series(Tanh())), "truth has neither"),
        (lambda: plot_model(series()), "no curve or filter"),
        (lambda: plot_output(PLANT, U, Y[1:]), "500 samples and y has 499"),
        (lambda: plot_output(PLANT, U, Y, level=0.9), "output_band"),
        (lambda: plot_learning_curves(U), "give squared errors"),
        (lambda: plot_learning_curves(study(float, 2)), "one number for each sample"),
        (lambda: plot_history(RLS(3).fit(U, Y)), "record_history"),
        (lambda: plot_history(RLS(3).record_history().fit(U, Y), truth=[1]), "1 values, but 3"),
    ],
)
def test_bad_arguments_are_named_and_leave_no_figure(plot, message):
    with pytest.raises(ValueError, match=message):
        plot()
    assert not plt.get_fignums()


def test_a_step_response_is_in_seconds_and_lasts_until_it_has_settled():
    plant = series(Process(2, [300], 45), sample_rate=4)
    (panel,) = plot_step(plant, 0.5, truth=series(Process(2, [300], 45), sample_rate=1))
    for line in panel.lines:
        t, y = line.get_data()
        assert_allclose(y, 1 - np.exp(-np.maximum(t - 45, 0) / 300), atol=1 / 300)  # a point stands for up to 1 s
        assert 1500 < t[-1] < 5000
    assert panel.get_xlabel() == "time (s)"


def test_a_step_starts_at_the_operating_point_of_a_nonlinear_model():
    model = series(Offset(-50), hammerstein(Polynomial([0, 1, 1]), IIR([0, 0.5], [1, -0.5])), Offset(7))
    for at, ends in ((None, [7, 13]), (51, [9, 19])):
        (panel,) = plot_step(model, 2, at=at, duration=60)
        assert_allclose(panel.lines[0].get_ydata()[[0, 60]], ends)


def test_step_responses_of_several_ports_an_integrator_and_an_unstable_block():
    made = plot_step(StateSpace(np.eye(2) / 2, np.eye(2), [[1, 2], [3, 4]]))
    assert_allclose([panel.lines[0].get_ydata()[-1] for panel in made], [2, 4, 6, 8], rtol=0.01)
    assert 10 < plot_step(Process(1, [3], integrator=True))[0].lines[0].get_ydata()[-1] < 100
    with pytest.warns(RuntimeWarning, match="unstable"):
        assert 10 < plot_step(Process(-1, [-30]))[0].lines[0].get_ydata()[-1] < 100


@pytest.mark.parametrize(
    ("block", "lowest"),
    [(FIR([1, 0.5]), 0), (Process(1, [1000], lead=500), 1.6e-6), (Process(1, integrator=True), 2e-3)],
)
def test_the_frequency_axis_is_logarithmic_where_a_pole_is_slow(block, lowest):
    (panel,) = plot_model(series(block, sample_rate=10))
    assert panel.get_xscale() == ("log" if lowest else "linear")
    assert panel.get_xlim() == pytest.approx((lowest, 5), rel=0.01)


def test_lags_and_learning_are_in_seconds(fit):
    own, cross, _ = plot_residuals(fit, U, Y)
    assert (own.get_xlabel(), cross.get_xlabel(), own.lines[0].get_xdata()[0]) == ("lag (s)", "lag (s)", 0.01)
    history = plot_history(RLS(3).record_history(50).fit(U, Y), sample_rate=100)
    assert (history.get_xlabel(), history.lines[0].get_xdata()[-1]) == ("time (s)", 5)
    assert plot_learning_curves(Y**2, sample_rate=100).lines[0].get_xdata()[-1] == 4.99
