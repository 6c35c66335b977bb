"""Identify a distortion pedal, export it as C in single precision, and run that on audio buffers.

    python examples/pedal.py pedal.npz

The record holds pink noise, u, and the pedal's answer, y, as 16-bit samples at 44.1 kHz. It comes from iamaroboty's
repository Nonlinear-System-Identification-with-Wavelet-Discrete-Transform on GitHub. The script needs a C compiler, cc.
"""

import argparse
import subprocess
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np

from blocktap.identifiers import identify

HOST = r"""
#include <stdio.h>
#include "pedal.h"

int main(void)
{
    pedal_state state;
    float buffer[256];
    size_t samples;
    pedal_init(&state);
    while ((samples = fread(buffer, sizeof *buffer, 256, stdin))) {
        pedal_run(&state, buffer, buffer, (long)samples);
        fwrite(buffer, sizeof *buffer, samples, stdout);
    }
}
"""

parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
parser.add_argument("record", help="the path of pedal.npz")
parser.add_argument("--quick", action="store_true", help="train on 8000 samples, with the structure given")
options = parser.parse_args()
u, y = (np.load(options.record)[name] / 32768 for name in "uy")
train, test = slice(8000 if options.quick else 147_000), slice(147_000, None)

fit = identify(u[train], y[train], "lnl" if options.quick else None)
print(fit)

folder = Path("pedal")
export = fit.model_.export_c(folder, name="pedal", precision="float", sample=u[train])
(folder / "host.c").write_text(HOST)
subprocess.run(["cc", "-O2", "host.c", "pedal.c", "-o", "host", "-lm"], cwd=folder, check=True)
played = subprocess.run(folder / "host", input=u.astype(np.float32).tobytes(), capture_output=True, check=True)
in_c = np.frombuffer(played.stdout, np.float32)

for name, reference in {"the pedal": y, "the model in Python": fit.model_.simulate(u)["y"]}.items():
    print(f"C against {name}: {20 * np.log10(np.std((in_c - reference)[test]) / np.std(y[test])):.1f} dB")
print(f"{export.source} has {len(export.source.read_text().splitlines())} lines")

shown = np.arange(150_000, 150_400)
plt.plot(shown / 44.1, y[shown], label="pedal")
plt.plot(shown / 44.1, in_c[shown], "--", label="exported C")
plt.xlabel("ms")
plt.legend()
plt.show()
