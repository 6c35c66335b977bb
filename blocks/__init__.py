"""What a block computes: linear, static, control and noise blocks, and test signals."""

from .block import Block
from .contract import check_block
from .control.actuators import Backlash, RateLimit, Relay
from .control.fractional_delay import FractionalDelay
from .control.held import Held
from .control.integrator import Integrator
from .control.ode import ODE
from .control.oversampled import Oversampled
from .control.pid import PID
from .control.table import LookupTable
from .drift import Drift
from .linear.arithmetic import Constant, Gain, Ground, Offset, Product, Sum, Wire
from .linear.conversion import from_system
from .linear.history import FIR, Delay
from .linear.iir import IIR
from .linear.process import Process
from .linear.state_space import StateSpace
from .network import Network
from .noise import ColouredNoise, DistributionNoise, GaussianNoise, Noise, Outliers, UniformNoise
from .signals import chirp, multisine, prbs, steps, white
from .static.curve import Affine, Curve, Rescaled
from .static.envelope import Envelope, IQImbalance, Rapp, Saleh
from .static.expansion import KernelExpansion
from .static.function import Static
from .static.median import Median
from .static.piecewise import PiecewiseLinear, Spline
from .static.polynomial import Polynomial
from .static.shapes import DeadZone, Exponential, Quantiser, Saturation, Tanh

__all__ = [
    "FIR",
    "IIR",
    "ODE",
    "PID",
    "Affine",
    "Backlash",
    "Block",
    "ColouredNoise",
    "Constant",
    "Curve",
    "DeadZone",
    "Delay",
    "DistributionNoise",
    "Drift",
    "Envelope",
    "Exponential",
    "FractionalDelay",
    "Gain",
    "GaussianNoise",
    "Ground",
    "Held",
    "IQImbalance",
    "Integrator",
    "KernelExpansion",
    "LookupTable",
    "Median",
    "Network",
    "Noise",
    "Offset",
    "Outliers",
    "Oversampled",
    "PiecewiseLinear",
    "Polynomial",
    "Process",
    "Product",
    "Quantiser",
    "Rapp",
    "RateLimit",
    "Relay",
    "Rescaled",
    "Saleh",
    "Saturation",
    "Spline",
    "StateSpace",
    "Static",
    "Sum",
    "Tanh",
    "UniformNoise",
    "Wire",
    "check_block",
    "chirp",
    "from_system",
    "multisine",
    "prbs",
    "steps",
    "white",
]
