"""Every example runs in its quick mode, prints the figures that it should, and draws."""

import ast
import os
import re
import runpy
import subprocess
import sys
from math import inf
from pathlib import Path

import pytest
from figures import shown  # noqa: F401

FOLDER = Path(__file__).parent.parent / "examples"
EXAMPLES = sorted(FOLDER.glob("*.py"))

# The examples on measured data, and where each one's record lies in the folder of benchmarks.
RECORDS = {
    "amplifier": "amplifier",
    "cascaded_tanks": "cascaded_tanks/dataBenchmark.csv",
    "pedal": "audio/pedal.npz",
    "ph": "daisy/pHdata.dat",
    "silverbox": "silverbox/SNLS80mV.mat",
    "tanks_ode": "cascaded_tanks/dataBenchmark.csv",
    "wiener_hammerstein": "wiener_hammerstein/WienerHammerBenchMark.mat",
}


def near(value, tolerance):
    return value - tolerance, value + tolerance


def under(limit):
    return -inf, limit


def over(limit):
    return limit, inf


# What each example prints with --quick. In a pattern, # is the figure, @ is another number and … is any text.
FIGURES = {
    "adaptive_equaliser": {"as received: #%": over(30), "equalised: #%": under(0.5)},
    "amplifier": {"test record: # dB": under(-35)},
    "cascaded_tanks": {"identify: # V": under(0.65), "physical model: # V": under(0.3)},
    "confidence": {"right y: fit # %": over(50), "no curve y: fit # %": under(35), "pole: #": near(0.6, 0.06)},
    "echo_canceller": {"NLMS @ #": over(-12), "Kalman @ #": under(-17), "Hammerstein @ #": under(-30)},
    "kcca_adaptive": {
        "method l2: #": under(-30),
        "method pca: #": under(-27),
        "ald: #": over(-27),
        "snr 40: #": under(-25),
    },
    "kcca_constraints": {"kernel CCA @ #": under(-31), "first coefficient fixed @ #": over(-20)},
    "kcca_hammerstein": {"signal, l2: #": under(-20), "default: #": under(-21), "found: [@ @ @ #": near(0.839, 0.02)},
    "kcca_inverse_curve": {"20 dB, kernel CCA: #": under(-17), "20 dB, first coefficient fixed: #": over(-10)},
    "kcca_networks": {
        "Model: … kernel CCA #": under(-30),
        "paper's KCCA #": under(-28),
        "Equaliser: … kernel CCA #": under(-18),
    },
    "kcca_online_model": {"paper: #": under(-17), "default: #": under(-18)},
    "kcca_tracking": {"l2 #": under(-20), "l2 @ @ #": under(-16.5), "ald @ @ #": over(-16.5)},
    "lyapunov_example_1": {"scale-free law # %": over(90), "Gauss-Newton # %": over(96), "SVD @ % #": near(2, 0.15)},
    "lyapunov_example_2": {"scale-free: a fit of #": over(80), "SVD: … give # products": over(1e8)},
    "nonparametric_compensator": {"corrected @ #": under(0.1), "refined … curve #": under(0.07)},
    "nonparametric_hammerstein": {"OutputError denominator [ @ #": near(-1.2, 0.02), "then … input #": under(0.02)},
    "nonparametric_lnl": {"linear1: … refined #": near(-0.5, 0.01), "linear2: … refined #": near(0.4, 0.01)},
    "nonparametric_nln": {"four stages … input #": under(0.04), "refined … input #": under(0.01)},
    "nonparametric_wiener": {"default #": under(0.005), "default @ @ #": under(0.005)},
    "pedal": {"the pedal: # dB": under(-8), "in Python: # dB": under(-90)},
    "ph": {"Free-run fit # %": over(97), "much faster: # pH": under(1.5)},
    "pi_tuning": {
        "gain # K": near(0.8, 0.01),
        "dead time #": near(5.3, 0.5),
        "overshoot #": under(5),
        "error #": under(0.2),
    },
    "predistortion": {"batch … lower by #": over(28), "adaptive … lower by #": over(28)},
    "quickstart": {"RLS: [ @ #": near(0.37, 0.005), "width, OutputError: #": near(0.7, 0.01)},
    "silverbox": {"resonance: # Hz": near(69, 1), "multisine test: # mV": under(0.3)},
    "tanks_ode": {"and # V on the test record": under(0.3)},
    "tracking_cascade": {"drifting prediction error #": under(1.5), "new curve prediction error #": under(1.1)},
    "wiener_hammerstein": {"test record: # mV": under(0.3)},
    "wilcoxon_deviation": {
        "LMS @ #": over(-16),
        "Wilcoxon @ #": under(-22),
        "default @ #": under(-29),
        "default @ @ #": near(-25, 1.5),
    },
}


def figure(pattern, printed):
    number = r"[-+]?\d+(?:,\d{3})*\.?\d*(?:e[-+]?\d+)?"
    meanings = {"#": f"({number})", "@": number, "…": ".*?", " ": r"\s+"}
    found = re.search(
        "".join(meanings.get(it, re.escape(it)) for it in pattern.replace(" … ", "…")), printed, re.DOTALL
    )
    assert found, f"{pattern!r} is not in:\n{printed}"
    return float(found[1].replace(",", ""))


@pytest.mark.parametrize("script", EXAMPLES, ids=lambda script: script.stem)
def test_example_prints_and_draws(script, measured, shown, monkeypatch, capsys, tmp_path):  # noqa: F811
    record = [str(measured(RECORDS[script.stem]).resolve())] if script.stem in RECORDS else []
    monkeypatch.setattr(sys, "argv", [str(script), *record, "--quick"])
    monkeypatch.chdir(tmp_path)
    runpy.run_path(str(script), run_name="__main__")
    printed = capsys.readouterr().out
    for pattern, (least, greatest) in FIGURES[script.stem].items():
        assert least <= figure(pattern, printed) <= greatest, f"{pattern!r} in:\n{printed}"
    assert any(axes.has_data() for figure in shown for axes in figure.axes)


@pytest.mark.parametrize("script", EXAMPLES, ids=lambda script: script.stem)
def test_example_is_described_and_indexed(script):
    assert ast.get_docstring(ast.parse(script.read_text("utf-8")))
    assert FIGURES.get(script.stem), "give the figures that it prints a row in FIGURES"
    assert f"({script.name})" in (FOLDER / "README.md").read_text("utf-8")


WITHOUT_MATPLOTLIB = """
import runpy, sys
sys.modules["matplotlib"] = None
names = runpy.run_path(sys.argv[1])
plant = names["plant"]
print(plant, plant.to_mermaid(), plant.to_svg())
for plot in (plant.draw, lambda: names["plot_model"](plant)):
    try:
        plot()
    except ImportError as error:
        print(error)
"""


def test_without_matplotlib_only_plots_fail_and_they_say_what_to_install():
    command = [sys.executable, "-c", WITHOUT_MATPLOTLIB, FOLDER / "quickstart.py"]
    printed = subprocess.check_output(command, encoding="utf-8", env=os.environ | {"PYTHONUTF8": "1"})
    assert "tanh width, OutputError: 0.7" in printed
    assert "</svg>" in printed
    assert printed.count("pip install matplotlib") == 2
