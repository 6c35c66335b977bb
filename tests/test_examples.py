"""Every example runs in its quick mode, prints its result and draws its figure."""

import ast
import os
import runpy
import subprocess
import sys
from pathlib import Path

import pytest
from figures import shown  # noqa: F401

FOLDER = Path(__file__).parent.parent / "examples"
EXAMPLES = sorted(FOLDER.glob("*.py"))

# The examples on measured data, and where each one's record lies in the folder of benchmarks.
RECORDS = {
    "amplifier": "amplifier",
    "cascaded_tanks": "cascaded_tanks/dataBenchmark.csv",
    "ph": "daisy/pHdata.dat",
    "silverbox": "silverbox/SNLS80mV.mat",
    "wiener_hammerstein": "wiener_hammerstein/WienerHammerBenchMark.mat",
}


@pytest.mark.parametrize("script", EXAMPLES, ids=lambda script: script.stem)
def test_example_prints_and_draws(script, measured, shown, monkeypatch, capsys, tmp_path):  # noqa: F811
    record = [str(measured(RECORDS[script.stem]).resolve())] if script.stem in RECORDS else []
    monkeypatch.setattr(sys, "argv", [str(script), *record, "--quick"])
    monkeypatch.chdir(tmp_path)
    runpy.run_path(str(script), run_name="__main__")
    assert any(character.isdigit() for character in capsys.readouterr().out)
    assert any(axes.has_data() for figure in shown for axes in figure.axes)


@pytest.mark.parametrize("script", EXAMPLES, ids=lambda script: script.stem)
def test_example_is_described_and_indexed(script):
    assert ast.get_docstring(ast.parse(script.read_text("utf-8")))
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
